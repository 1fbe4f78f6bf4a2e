import type { LucideIcon } from "lucide-preact";
import type { ComponentProps, VNode } from "preact";

type Props = Omit<ComponentProps<"button">, "icon"> & { icon: LucideIcon; label: string };

/** A button that shows only its icon. The label is its name and its tooltip. */
export function IconButton({ icon: Icon, label, class: kind = "", ...rest }: Props): VNode {
  return (
    <button type="button" class={`icon ${kind}`} aria-label={label} title={label} {...rest}>
      <Icon aria-hidden="true" />
    </button>
  );
}
