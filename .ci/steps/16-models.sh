step "Models: releases at their real sizes in sparse files, rewritten forms, every backend, and pictures"
npm run -s test:slow -- test/models test/formats/many-tensors test/vision
