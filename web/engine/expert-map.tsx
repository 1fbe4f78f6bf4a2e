import { ZoomIn, ZoomOut } from "lucide-preact";
import type { VNode } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { PageStatus } from "../api.js";
import { formatCount, formatShare, TIER_NAMES } from "../format.js";
import { IconButton } from "../icon-button.js";
import { draw, type Grid, toGrid } from "./grid.js";

/** A cell that a finger can hit. */
const ZOOMED_PIXELS = 24;
/** With more rows or columns than this, lines between the cells would hide them. */
const MOST_RULED = 64;

type Cell = [row: number, column: number];

const MOVES: Record<string, Cell> = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
  PageUp: [0, -32],
  PageDown: [0, 32],
  Home: [0, -Infinity],
  End: [0, Infinity],
};

function describe({ columns, homes, heat }: Grid, { layers, tiers }: PageStatus, [row, column]: Cell): string {
  const index = row * columns + column;
  const share = formatShare(heat[index] ** 2, 255 ** 2);
  return `Layer ${layers[row]}, expert ${column}: ${TIER_NAMES[tiers[homes[index]]]}, chosen by ${share} of tokens`;
}

/** An SVG path along the cells' edges. */
function rules({ rows, columns }: Grid, most: number): string {
  const edges = (count: number): number[] => (count > most ? [] : Array.from({ length: count - 1 }, (_, i) => i + 1));
  return [...edges(rows).map((y) => `M0 ${y}H${columns}`), ...edges(columns).map((x) => `M${x} 0V${rows}`)].join("");
}

export function ExpertMap({ status }: { status: PageStatus }): VNode {
  const grid = useMemo(() => toGrid(status), [status]);
  const { rows, columns, counts } = grid;
  const canvas = useRef<HTMLCanvasElement>(null);
  const marker = useRef<SVGRectElement>(null);
  const [chosen, setChosen] = useState<Cell>();
  const [isZoomed, setZoomed] = useState(false);
  // Each status draws it again, which also follows a change of colours.
  useLayoutEffect(() => draw(canvas.current as HTMLCanvasElement, grid, status.tiers), [grid]);

  const within = ([row, column]: Cell): Cell => [
    Math.max(Math.min(Math.floor(row), rows - 1), 0),
    Math.max(Math.min(Math.floor(column), columns - 1), 0),
  ];
  const cell = chosen && within(chosen);
  const reveal = (): void => {
    requestAnimationFrame(() => marker.current?.scrollIntoView({ block: "nearest", inline: "nearest" }));
  };
  const point = ({ offsetX, offsetY }: MouseEvent): void => {
    const { clientWidth, clientHeight } = canvas.current as HTMLCanvasElement;
    setChosen([(offsetY / clientHeight) * rows, (offsetX / clientWidth) * columns]);
  };
  const move = (event: KeyboardEvent): void => {
    const step = MOVES[event.key];
    if (!step) return;
    event.preventDefault();
    setChosen((last) => (last ? within([within(last)[0] + step[0], within(last)[1] + step[1]]) : [0, 0]));
    reveal();
  };
  const zoom = (): void => {
    setZoomed(!isZoomed);
    reveal();
  };
  // Even the overview scrolls before it would drop an expert for want of a pixel.
  const cellPixels = isZoomed ? ZOOMED_PIXELS : 1 / devicePixelRatio;
  const held = status.tiers.filter((tier) => status.memory.some((memory) => memory.tier === tier));

  return (
    <section class="card experts" aria-label="Experts">
      <header>
        <h2>Experts</h2>
        <ul class="legend">
          {held.toReversed().map((tier) => (
            <li key={tier} class={`swatch ${tier}`}>
              {`${TIER_NAMES[tier]} ${formatCount(counts[status.tiers.indexOf(tier)])}`}
            </li>
          ))}
        </ul>
        <IconButton icon={isZoomed ? ZoomOut : ZoomIn} label={isZoomed ? "Zoom out" : "Zoom in"} onClick={zoom} />
      </header>
      <div
        class="map"
        role="application"
        aria-label="Map of the experts. Arrow keys choose one."
        // biome-ignore lint/a11y/noNoninteractiveTabindex: it takes the arrow keys
        tabIndex={0}
        onKeyDown={move}
      >
        <div class="cells" style={{ minWidth: `${columns * cellPixels}px`, minHeight: `${rows * cellPixels}px` }}>
          <canvas ref={canvas} width={columns} height={rows} onMouseMove={point} onMouseDown={point} />
          <svg viewBox={`0 0 ${columns} ${rows}`} preserveAspectRatio="none" aria-hidden="true">
            <path d={rules(grid, isZoomed ? Infinity : MOST_RULED)} />
            {cell && <rect ref={marker} x={cell[1]} y={cell[0]} width={1} height={1} />}
          </svg>
        </div>
      </div>
      <p class="note readout" aria-live="polite">
        {cell ? describe(grid, status, cell) : "Point at an expert, tap it, or use the arrow keys."}
      </p>
      <p class="note">{`${rows} layers down, ${columns} experts across. Stronger colour, more use.`}</p>
    </section>
  );
}
