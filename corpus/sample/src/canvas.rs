//! A picture, and shapes with smooth edges. Points are in sixteenths of a pixel.

use crate::colour::{Colour, FULL, NIGHT};
use crate::maths::{Point, point};

/// The side of a pixel.
pub const PIXEL: i32 = 16;
const SCANS_PER_PIXEL: i32 = 4;

pub struct Canvas {
    pub width: i32,
    pub height: i32,
    pixels: Vec<Colour>,
}

impl Canvas {
    pub fn new(width: i32, height: i32) -> Self {
        Self { width, height, pixels: vec![NIGHT; (width * height) as usize] }
    }

    pub fn rgba(&self) -> impl Iterator<Item = u8> {
        self.pixels.iter().flat_map(|&Colour([red, green, blue])| [red, green, blue, u8::MAX])
    }

    /// The bottom right corner.
    pub fn extent(&self) -> Point {
        point(self.width * PIXEL, self.height * PIXEL)
    }

    /// `units` out of the 256 that span the shorter side.
    pub fn units(&self, units: i32) -> i32 {
        self.width.min(self.height) * PIXEL * units / 256
    }

    pub fn blend(&mut self, x: i32, y: i32, colour: Colour, opacity: i32) {
        if opacity > 0 && (0..self.width).contains(&x) && (0..self.height).contains(&y) {
            let pixel = &mut self.pixels[(y * self.width + x) as usize];
            *pixel = pixel.mix(colour, opacity);
        }
    }

    /// Sets each pixel from its column and row.
    pub fn paint(&mut self, mut colour_at: impl FnMut(i32, i32) -> Colour) {
        for (row, y) in self.pixels.chunks_mut(self.width as usize).zip(0..) {
            for (pixel, x) in row.iter_mut().zip(0..) {
                *pixel = colour_at(x, y);
            }
        }
    }

    pub fn rectangle(&mut self, corner: Point, size: Point, colour: Colour, opacity: i32) {
        let end = corner + size;
        let overlap = |pixel: i32, from: i32, to: i32| to.min((pixel + 1) * PIXEL) - from.max(pixel * PIXEL);
        for y in corner.y / PIXEL..=end.y / PIXEL {
            for x in corner.x / PIXEL..=end.x / PIXEL {
                let area = overlap(x, corner.x, end.x).max(0) * overlap(y, corner.y, end.y).max(0);
                self.blend(x, y, colour, opacity * area / (PIXEL * PIXEL));
            }
        }
    }

    /// A line with round ends.
    pub fn line(&mut self, from: Point, to: Point, radius: i32, colour: Colour, opacity: i32) {
        let (along, reach) = (to - from, radius + PIXEL / 2);
        let span = along.dot(along);
        for y in (from.y.min(to.y) - reach) / PIXEL..=(from.y.max(to.y) + reach) / PIXEL {
            for x in (from.x.min(to.x) - reach) / PIXEL..=(from.x.max(to.x) + reach) / PIXEL {
                let offset = point(x * PIXEL + PIXEL / 2, y * PIXEL + PIXEL / 2) - from;
                let gap = offset - along.scaled(offset.dot(along).clamp(0, span), span);
                if gap.dot(gap) < i64::from(reach * reach) {
                    self.blend(x, y, colour, opacity * (reach - gap.length()).min(PIXEL) / PIXEL);
                }
            }
        }
    }

    pub fn disc(&mut self, centre: Point, radius: i32, colour: Colour, opacity: i32) {
        self.line(centre, centre, radius, colour, opacity);
    }

    /// Fills by the non-zero winding rule.
    pub fn polygon(&mut self, corners: &[Point], colour: Colour, opacity: i32) {
        let top = corners.iter().map(|corner| corner.y).min().unwrap_or(0).max(0) / PIXEL;
        let bottom = corners.iter().map(|corner| corner.y).max().unwrap_or(0) / PIXEL;
        let mut coverage = vec![0; self.width as usize + 1];
        let mut crossings = Vec::new();
        for y in top..=bottom.min(self.height - 1) {
            let (mut first, mut last) = (self.width, 0);
            for scan in 0..SCANS_PER_PIXEL {
                find_crossings(corners, y * PIXEL + (2 * scan + 1) * PIXEL / (2 * SCANS_PER_PIXEL), &mut crossings);
                let mut winding = 0;
                for pair in crossings.windows(2) {
                    winding += pair[0].1;
                    if winding != 0 {
                        let [left, right] = [pair[0].0, pair[1].0].map(|x| x.clamp(0, self.width * PIXEL));
                        for x in left / PIXEL..=right / PIXEL {
                            coverage[x as usize] += right.min((x + 1) * PIXEL) - left.max(x * PIXEL);
                        }
                        (first, last) = (first.min(left / PIXEL), last.max(right / PIXEL));
                    }
                }
            }
            for x in first..=last {
                let covered = std::mem::take(&mut coverage[x as usize]);
                self.blend(x, y, colour, opacity.min(FULL) * covered / (PIXEL * SCANS_PER_PIXEL));
            }
        }
    }
}

/// Where the outline crosses the height `y`, from left to right, and in which direction.
fn find_crossings(corners: &[Point], y: i32, crossings: &mut Vec<(i32, i32)>) {
    crossings.clear();
    for (from, to) in corners.iter().zip(corners.iter().cycle().skip(1)) {
        if (from.y <= y) != (to.y <= y) {
            crossings.push((from.x + (to.x - from.x) * (y - from.y) / (to.y - from.y), (to.y - from.y).signum()));
        }
    }
    crossings.sort_unstable();
}
