import type { VNode } from "preact";
import { Dialog } from "../dialog.js";
import type { Settings } from "./records.js";

const MOST_TEMPERATURE = 2;

/** The settings that differ from the defaults, in a few words. */
export function summarise({ system, temperature, think }: Settings): string {
  const parts = [
    system?.trim() && "system prompt",
    temperature !== undefined && `temperature ${temperature}`,
    think !== undefined && `thinking ${think ? "on" : "off"}`,
  ];
  return parts.filter(Boolean).join(" · ");
}

interface Props {
  settings: Settings;
  onChange(changed: Settings): void;
  onClose(): void;
}

/** Each change counts at once, so that closing it by Escape loses nothing. */
export function SettingsDialog({ settings, onChange, onClose }: Props): VNode {
  const { system = "", temperature, think } = settings;
  const setTemperature = ({ value, validity }: HTMLInputElement): void => {
    if (validity.valid) onChange({ temperature: value === "" ? undefined : Number(value) });
  };
  return (
    <Dialog title="Settings of this chat" onClose={onClose}>
      <label for="system">System prompt</label>
      <textarea
        id="system"
        dir="auto"
        rows={4}
        placeholder="How the model should answer"
        value={system}
        onInput={(event) => onChange({ system: event.currentTarget.value })}
      />
      <label for="temperature">Temperature</label>
      <input
        id="temperature"
        type="number"
        min={0}
        max={MOST_TEMPERATURE}
        step="any"
        placeholder="Default"
        defaultValue={temperature?.toString()}
        onInput={(event) => setTemperature(event.currentTarget)}
      />
      <p class="note">0 always takes the likeliest word. Higher values, up to {MOST_TEMPERATURE}, vary more.</p>
      <label for="think">Thinking</label>
      <select
        id="think"
        value={String(think ?? "")}
        onChange={({ currentTarget: { value } }) => onChange({ think: value === "" ? undefined : value === "true" })}
      >
        <option value="">Default</option>
        <option value="true">On</option>
        <option value="false">Off</option>
      </select>
      <p class="note">Only some models can think before they answer. A new chat starts with these settings.</p>
      <div class="buttons">
        <button type="submit" class="primary">
          Done
        </button>
      </div>
    </Dialog>
  );
}
