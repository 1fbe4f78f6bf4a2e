step "Linter and type checker"
npm run --silent lint
npm run --silent typecheck
npx tsx scripts/check-docs.ts

step "C formatting"
python_packages clang-format==23.1.5
git ls-files -z '*.c' '*.h' '*.cu' '*.cuh' '*.cpp' | xargs -0 .cache/tools/bin/clang-format --dry-run --Werror
