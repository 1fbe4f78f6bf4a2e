step "Releases at their real sizes, in sparse files"
npm run -s test:slow -- test/models/releases test/formats/many-tensors
