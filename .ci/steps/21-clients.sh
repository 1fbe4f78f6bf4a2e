step "Ollama's Python client and LangChain, with a real model"
python_packages ollama==0.6.5 langchain-core==1.9.6 langchain-ollama==1.2.0 langchain-openai==1.8.11 numpy
MODEL=$(node dist/cli/main.js pull hf:HuggingFaceTB/SmolLM2-135M-Instruct --json | node -p 'JSON.parse(fs.readFileSync(0)).path') \
  npm run --silent test:slow -- test/clients
