import { readFileSync } from "node:fs";
import { requireFromCorpus, getErrorMessage, repeat } from "./support.mjs";

export async function load(path) {
  const { initWasm, Resvg } = requireFromCorpus("@resvg/resvg-wasm");
  await initWasm(readFileSync(path));
  return Resvg;
}

const SIDE = 160;
const EFFECTS = {
  plain: "",
  clip: 'clip-path="url(#clip)"',
  mask: 'mask="url(#mask)" opacity="0.9"',
  shadow: 'filter="url(#shadow)"',
  relief: 'filter="url(#relief)"',
};

function generateShape(random) {
  // resvg panics on a layer that is entirely outside the image, so shapes start near the middle.
  const drawCoordinate = () => random.drawBetween(SIDE * 2, SIDE * 8) / 10;
  const choosePaint = () => random.choose([random.drawColor(), "url(#linear)", "url(#radial)", "url(#pattern)", "none"]);
  const outline = random.choose([
    `circle cx="${drawCoordinate()}" cy="${drawCoordinate()}" r="${drawCoordinate() / 3}"`,
    `rect x="${drawCoordinate()}" y="${drawCoordinate()}" width="${drawCoordinate()}" height="${drawCoordinate() / 2}" rx="${random.drawBelow(12)}"`,
    `polygon points="${repeat(12, drawCoordinate)}" fill-rule="evenodd"`,
    `path d="M${repeat(2, drawCoordinate)} C${repeat(6, drawCoordinate)} Q${repeat(4, drawCoordinate)} A${drawCoordinate()},${drawCoordinate()} 30 0 1 ${repeat(2, drawCoordinate)}z"`,
    `polyline points="${repeat(8, drawCoordinate)}" marker-mid="url(#marker)"`,
  ]);
  return `<${outline} fill="${choosePaint()}" stroke="${choosePaint()}" stroke-width="${random.drawBetween(1, 30) / 5}"
    class="${random.choose(["dashed", "round", "blended", ""])}" transform="rotate(${random.drawBelow(90)} 80 80)"/>`;
}

/** One SVG document for each effect. */
export function generateDrawings(random) {
  const region = `filterUnits="userSpaceOnUse" x="0" y="0" width="${SIDE}" height="${SIDE}"`;
  const generateStops = () => repeat(3, (index) => `<stop offset="${index / 2}" stop-color="${random.drawColor()}"/>`).join("");
  const generateDrawing = (effect) => `<svg xmlns="http://www.w3.org/2000/svg" width="${SIDE}" height="${SIDE}">
    <style>.dashed { stroke-dasharray: 7 3 } g > .round { stroke-linejoin: round; stroke-linecap: round }
      .blended { mix-blend-mode: ${random.choose(["multiply", "screen", "hue", "overlay"])}; fill-opacity: .6 }</style>
    <linearGradient id="linear" x2="0.4" y2="0.3" spreadMethod="reflect">${generateStops()}</linearGradient>
    <radialGradient id="radial" fx="0.3">${generateStops()}</radialGradient>
    <pattern id="pattern" width="9" height="9" patternUnits="userSpaceOnUse"><circle r="6" fill="teal"/></pattern>
    <marker id="marker" orient="auto"><path d="M0 0l3 1.5l-3 1.5z"/></marker>
    <clipPath id="clip"><ellipse cx="80" cy="80" rx="75" ry="50"/></clipPath>
    <mask id="mask"><rect width="100%" height="100%" fill="url(#radial)"/></mask>
    <filter id="shadow" ${region}><feMorphology radius="1"/><feDropShadow stdDeviation="3"/><feColorMatrix type="hueRotate" values="70"/></filter>
    <filter id="relief" ${region}><feTurbulence baseFrequency=".05" seed="${random.drawBelow(99)}"/>
      <feDiffuseLighting><feDistantLight azimuth="40" elevation="50"/></feDiffuseLighting>
      <feComposite in2="SourceGraphic" operator="arithmetic" k1="1.2"/></filter>
    <g ${effect}>${repeat(20, () => generateShape(random)).join("")}</g></svg>`;
  return Object.fromEntries(Object.entries(EFFECTS).map(([label, effect]) => [label, generateDrawing(effect)]));
}

export async function* runWorkload(Resvg, random) {
  for (const [label, svg] of Object.entries(generateDrawings(random))) {
    const drawing = new Resvg(svg);
    const image = drawing.render();
    yield [`${label} as PNG`, image.asPng()];
    yield [`${label} simplified`, drawing.toString()];
    image.free();
    drawing.free();
  }
  yield ["bad XML", await getErrorMessage(() => new Resvg("<svg><g></svg>"))];
}
