step "A Windows Node under Wine"
prebuilds win32-x64
debian_packages wine wine64
conda_packages node-windows --platform win-64 --no-deps nodejs=22

work=$(mktemp -d)
export WINEPREFIX=$work/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml=' LC_ALL=C.UTF-8
trap 'wineserver -k || true; rm -rf "$work"' EXIT
wine winecfg -v win10 >/dev/null 2>&1
.cache/tools/bin/python-zig cc -target x86_64-windows.win10-gnu -mcpu=baseline -g0 -fPIC -shared -s -O2 \
  test/ports/bcryptprimitives.c -ladvapi32 -o "$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll"

# A copy of the project with Windows' packages, whose only addon is the prebuild.
node=$PWD/.cache/node-windows/node.exe
project="$WINEPREFIX/drive_c/Modèles 模型 2"
mkdir "$project"
cp -r package.json package-lock.json tsconfig.json vitest.config.ts bench dist prebuilds src test "$project"
cd "$project"
npm ci --os=win32 --cpu=x64 --ignore-scripts --no-audit --no-fund --prefer-offline --loglevel=error

# Under Wine, Node can use files but not Unix pipes as its standard streams.
vitest() {
  local status=0
  : >"$work/input"
  timeout 600 wine "$node" node_modules/vitest/vitest.mjs run "$@" <"$work/input" >"$work/output" 2>&1 || status=$?
  cat "$work/output"
  return $status
}
vitest test/backends/{attention,experts,lookups,products,recurrence,route,rowwise}.test test/engine/screened-head.test \
  test/platform/{addon,files,machine}.test test/store/{disk,heat-file,short-reads}.test test/vision/pictures.test
vitest test/models/reference.test test/cli/measure.test --testNamePattern "reference's logits.* (for 'qwen3_5_moe'|across)"
