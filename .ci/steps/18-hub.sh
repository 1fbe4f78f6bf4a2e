step "Finding models, against a hub on the loopback address"
python_packages huggingface_hub==2.8.0
npm run --silent test:slow -- test/cli/hub.slow.ts
