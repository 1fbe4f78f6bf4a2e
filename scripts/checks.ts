/** Prints one line for each check, then "N passed, N failed", and sets the exit status. */
export class Checks {
  private passed = 0;
  private failed = 0;

  report(ok: boolean, description: string): void {
    console.log(`${ok ? "ok  " : "FAIL"}  ${description}`);
    if (ok) this.passed++;
    else this.failed++;
  }

  finish(): void {
    console.log(`${this.passed} passed, ${this.failed} failed`);
    process.exitCode = this.failed > 0 || this.passed === 0 ? 1 : 0;
  }
}
