step "Grammars: random replies, and a real model's"
npm run -s test:slow -- test/chat
npx tsx scripts/check-schemas.ts 100
