step "Speculation, with other seeds and settings"
npm run -s test:slow -- test/engine/speculation
