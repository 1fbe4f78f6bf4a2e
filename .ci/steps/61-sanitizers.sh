step "The native suite under ASan with UBSan, and under TSan"
under() {
  test/sanitizers/run.sh "$1" node node_modules/vitest/vitest.mjs run --maxWorkers=1 \
    test/backends test/platform/addon test/store/{disk,streaming} test/engine/{resources,screened-head}
  test/sanitizers/run.sh "$1" node --import tsx test/fuzz/main.ts --inputs 5000 addon
}
under address &
address=$!
under thread
wait "$address"
