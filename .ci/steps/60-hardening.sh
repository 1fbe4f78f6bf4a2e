step "Fuzzing, ordinary files and leaks, while the sanitisers' addons compile"
make -s -f test/sanitizers/Makefile &
sanitizers=$!
npm run -s fuzz -- --inputs 500 --jobs 1
npm run -s test:slow -- test/cli/{budget,chat,ordinary-files}.slow test/library/leaks
wait "$sanitizers"
