import { expect, test } from "vitest";
import { usableBackends } from "../../src/backends/select.js";
import { Tensor } from "../../src/backends/tensor.js";
import { Workbench } from "./workbench.js";

const choices = usableBackends();

function search(bench, { stages, indexBits, beam }, count, size = 2) {
  const vectors = Tensor.at(bench.reserve(count * 32), count, 8);
  bench.put(
    vectors.offset,
    Float32Array.from({ length: count * 8 }, (_, i) => (i < 8 ? 0 : size * (2 * bench.random() - 1))),
  );
  const books = bench.input(stages << indexBits, 8, -1, 1);
  const cells = bench.output(1, count);
  bench.kernels.searchCodebooks(vectors, { books, stages, indexBits, beam }, cells);
  return { vectors, books, cells: [...cells.indices()] };
}

function onBench(choice, threads, use) {
  const bench = new Workbench(choice, threads);
  const results = [];
  bench.run(() => results.push(use(bench)), 7);
  bench.close();
  return results[0];
}

test.each([
  [{ stages: 3, indexBits: 8, beam: 8 }, 2],
  [{ stages: 4, indexBits: 6, beam: 16 }, 2],
  [{ stages: 4, indexBits: 6, beam: 16 }, 100],
  [{ stages: 2, indexBits: 5, beam: 1 }, 1e-20],
  [{ stages: 1, indexBits: 7, beam: 3 }, 2],
])("every backend, on any number of threads, finds the baseline's cells for %j and values up to %d", (codec, size) => {
  const cellsOn = (choice, threads) => onBench(choice, threads, (bench) => search(bench, codec, 101, size).cells);
  const expected = cellsOn(choices.at(-1), 1);
  for (const choice of choices.slice(0, -1)) expect(cellsOn(choice, 3), choice.name).toEqual(expected);
});

test("a wider beam comes nearer to the best sum that there is", () => {
  const squares = (beam) =>
    onBench(choices[0], 1, (bench) => {
      const { vectors, books, cells } = search(bench, { stages: 2, indexBits: 5, beam }, 100);
      const distance = (i, cell) => {
        const [first, second] = [books.floats(cell & 31), books.floats(32 + (cell >> 5))];
        return vectors.floats(i).reduce((sum, value, d) => sum + (value - first[d] - second[d]) ** 2, 0);
      };
      const best = (i) => Math.min(...Array.from({ length: 1024 }, (_, cell) => distance(i, cell)));
      return cells.reduce((sum, cell, i) => sum + distance(i, cell) / best(i), 0) / cells.length;
    });
  expect(squares(1)).toBeGreaterThan(1.03);
  expect(squares(16)).toBeLessThan(1.001);
});
