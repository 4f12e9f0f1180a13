//! The animations.

mod fractal;
mod knot;
mod maze;
mod mosaic;
mod spheres;
mod terrain;
mod words;

use std::ffi::CStr;

use crate::canvas::Canvas;

pub struct Scene {
    pub name: &'static CStr,
    /// Draws the frame with the given number, and returns its caption.
    pub draw: fn(&mut Canvas, i32) -> String,
}

pub const SCENES: [Scene; 7] = [
    Scene { name: c"Ray tracer", draw: spheres::draw },
    Scene { name: c"Julia set", draw: fractal::draw },
    Scene { name: c"Maze", draw: maze::draw },
    Scene { name: c"Terrain", draw: terrain::draw },
    Scene { name: c"Mosaic", draw: mosaic::draw },
    Scene { name: c"Knot", draw: knot::draw },
    Scene { name: c"Letter counts", draw: words::draw },
];
