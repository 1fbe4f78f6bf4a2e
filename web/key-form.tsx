import type { VNode } from "preact";

export function KeyForm({ wasRefused, onKey }: { wasRefused: boolean; onKey(key: string): void }): VNode {
  const submit = (event: SubmitEvent): void => {
    event.preventDefault();
    onKey(String(new FormData(event.target as HTMLFormElement).get("key")).trim());
  };
  return (
    <form class="banner key" onSubmit={submit}>
      <label for="key">This server needs its API key</label>
      <input
        id="key"
        name="key"
        type="password"
        autocomplete="off"
        pattern="\s*[!-~]+\s*"
        title="A key has no spaces and no accents."
        required
      />
      <button type="submit" class="primary">
        Connect
      </button>
      {wasRefused && (
        <p class="error" role="alert">
          That key was refused.
        </p>
      )}
    </form>
  );
}
