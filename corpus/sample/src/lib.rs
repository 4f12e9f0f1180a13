//! A small gallery of animations. Each frame depends on the arguments of `render` alone.

mod canvas;
mod colour;
mod font;
mod maths;
mod scenes;

use std::cell::RefCell;

use canvas::Canvas;
use scenes::SCENES;

const SIDES: std::ops::RangeInclusive<i32> = 16..=2048;

thread_local! {
    static PIXELS: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// The number of scenes.
#[unsafe(no_mangle)]
pub extern "C" fn scene_count() -> usize {
    SCENES.len()
}

/// The title of a scene, in ASCII with a zero byte after it, or null if there is no such scene.
#[unsafe(no_mangle)]
pub extern "C" fn scene_name(scene: usize) -> *const std::ffi::c_char {
    SCENES.get(scene).map_or(std::ptr::null(), |scene| scene.name.as_ptr())
}

/// Draws a frame, and returns its RGBA pixels, which last until the next call. Bad arguments give null.
#[unsafe(no_mangle)]
pub extern "C" fn render(scene: usize, width: i32, height: i32, frame: u32) -> *const u8 {
    let Some(scene) = SCENES.get(scene).filter(|_| SIDES.contains(&width) && SIDES.contains(&height)) else {
        return std::ptr::null();
    };
    let mut canvas = Canvas::new(width, height);
    // A short counter keeps every scene's arithmetic in range.
    let caption = (scene.draw)(&mut canvas, (frame % (1 << 16)) as i32);
    font::draw_caption(&mut canvas, &caption);
    PIXELS.with_borrow_mut(|pixels| {
        pixels.clear();
        pixels.extend(canvas.rgba());
        pixels.as_ptr()
    })
}
