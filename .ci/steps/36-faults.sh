step "Faults: changed weights, failing and hanging disks, endless templates, and the budget"
npm run --silent test:slow -- test/faults
