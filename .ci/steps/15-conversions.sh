step "Conversions: their quality, and being killed and resumed"
npm run -s test:slow -- test/convert
