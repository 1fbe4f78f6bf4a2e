export const sum = (values: Iterable<number>): number => [...values].reduce((a: number, b: number): number => a + b, 0);
