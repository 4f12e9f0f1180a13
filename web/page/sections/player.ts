// Plays the original and the marked sample side by side, and compares every frame.
import type { CopyListener } from "../copy";
import { getElement } from "../dom";
import { formatQuantity, formatSentence } from "../format";
import { createPlayerClient } from "../workers";

const FRAME_MILLISECONDS = 1000 / 30;

export function initPlayer(): CopyListener {
  const player = createPlayerClient();
  const sceneSelect = getElement<HTMLSelectElement>("sample-scene");
  const playButton = getElement("sample-play");
  const comparisonText = getElement("sample-check");
  const originalCanvas = getElement<HTMLCanvasElement>("sample-original");
  const markedCanvas = getElement<HTMLCanvasElement>("sample-marked");
  let isPlaying = !matchMedia("(prefers-reduced-motion: reduce)").matches;
  let [isInView, isLoaded, isAnimating] = [false, false, false];
  let [frameIndex, comparedCount, mismatchCount] = [0, 0, 0];

  async function drawFrame(): Promise<void> {
    const { width, height } = originalCanvas;
    const frames = await player.call((remote) =>
      remote.renderFrames(sceneSelect.selectedIndex, width, height, frameIndex++),
    );
    originalCanvas.getContext("2d")?.putImageData(new ImageData(frames.original, width), 0, 0);
    markedCanvas.getContext("2d")?.putImageData(new ImageData(frames.marked, width), 0, 0);
    comparedCount++;
    if (!frames.areEqual) mismatchCount++;
    const outcome = mismatchCount > 0 ? `${mismatchCount} differ` : "every pixel is the same";
    comparisonText.textContent = `${formatQuantity(comparedCount, "frame")} compared: ${outcome}`;
  }

  /** Draws one frame, and continues while the player is playing and in view. */
  async function runAnimation(): Promise<void> {
    if (isAnimating || !isLoaded) return;
    isAnimating = true;
    try {
      do {
        await Promise.all([drawFrame(), new Promise((resolve) => setTimeout(resolve, FRAME_MILLISECONDS))]);
        // Suspends the loop while the tab is hidden.
        await new Promise(requestAnimationFrame);
      } while (isPlaying && isInView && isLoaded);
    } catch (error) {
      comparisonText.textContent = formatSentence(error);
    }
    isAnimating = false;
  }

  function setPlaying(shouldPlay: boolean): void {
    isPlaying = shouldPlay;
    playButton.textContent = isPlaying ? "Pause" : "Play";
    void runAnimation();
  }

  async function loadModules(original: Uint8Array, marked: Uint8Array): Promise<void> {
    const sceneNames = await player.call((remote) => remote.loadModules(original, marked));
    if (sceneSelect.length === 0) sceneSelect.append(...sceneNames.map((name) => new Option(name)));
    [isLoaded, comparedCount, mismatchCount] = [true, 0, 0];
    await runAnimation();
  }

  playButton.onclick = () => setPlaying(!isPlaying);
  sceneSelect.onchange = runAnimation;
  setPlaying(isPlaying);
  new IntersectionObserver((entries) => {
    isInView = entries.at(-1)?.isIntersecting ?? false;
    void runAnimation();
  }).observe(getElement("sample"));

  return (copy) => {
    isLoaded = false;
    getElement("sample").hidden = !copy?.isSample;
    getElement("sample-absent").hidden = Boolean(copy?.isSample);
    if (!copy?.isSample) return;
    loadModules(copy.original, copy.marked.module).catch(
      (error) => (comparisonText.textContent = formatSentence(error)),
    );
  };
}
