//! A Julia set in fixed point, coloured so that each shade covers a like area.

use crate::canvas::Canvas;
use crate::colour::{NIGHT, SUNSET, ramp};
use crate::maths::{ONE, Point};

const FRACTION_BITS: u32 = 24;
const MAX_STEPS: i32 = 96;
/// Escape times are kept in fractions of a step.
const SHADES_PER_STEP: i32 = 32;

/// The base 2 logarithm of a fixed-point number, in the same fixed point.
fn logarithm(value: i64) -> i64 {
    let whole = value.ilog2();
    let rest = ((value << FRACTION_BITS) >> whole) - (1 << FRACTION_BITS);
    let bulge = (rest * ((1 << FRACTION_BITS) - rest)) >> FRACTION_BITS;
    ((i64::from(whole) - i64::from(FRACTION_BITS)) << FRACTION_BITS) + rest + bulge * 11 / 32
}

fn escape_time(mut real: i64, mut imaginary: i64, constant: [i64; 2]) -> Option<i32> {
    for step in 4..MAX_STEPS {
        let (real_square, imaginary_square) =
            ((real * real) >> FRACTION_BITS, (imaginary * imaginary) >> FRACTION_BITS);
        if real_square + imaginary_square > 64 << FRACTION_BITS {
            let overshoot = logarithm(logarithm(real_square + imaginary_square));
            return Some(step * SHADES_PER_STEP - ((overshoot * i64::from(SHADES_PER_STEP)) >> FRACTION_BITS) as i32);
        }
        imaginary = ((real * imaginary) >> (FRACTION_BITS - 1)) + constant[1];
        real = real_square - imaginary_square + constant[0];
    }
    None
}

pub fn draw(canvas: &mut Canvas, frame: i32) -> String {
    // The constant runs just outside the main cardioid of the Mandelbrot set, where the shapes are richest.
    let angle = 1560 + frame * 2;
    let constant = Point::polar(ONE * 53 / 100, angle) - Point::polar(ONE * 26 / 100, 2 * angle);
    let fixed = [constant.x, constant.y].map(|part| (i64::from(part) << FRACTION_BITS) / i64::from(ONE));
    let (width, height) = (canvas.width, canvas.height);
    let half_pixel = (3 << FRACTION_BITS) / i64::from(2 * width.max(height));
    let place = |pixel: i32, side: i32| i64::from(2 * pixel + 1 - side) * half_pixel;
    let times: Vec<_> = (0..width * height)
        .map(|index| escape_time(place(index % width, width), place(index / width, height), fixed))
        .collect();

    let mut ranks = vec![0_i64; (MAX_STEPS * SHADES_PER_STEP) as usize];
    times.iter().flatten().for_each(|&time| ranks[time.max(0) as usize] += 1);
    let mut escaped = 0;
    for rank in &mut ranks {
        escaped += *rank;
        *rank = escaped;
    }
    canvas.paint(|x, y| {
        times[(y * width + x) as usize].map_or(NIGHT, |time| {
            let share = (ranks[time.max(0) as usize] * 1024 / escaped) as i32;
            NIGHT.mix(ramp(&SUNSET, share * share / 1024 * share / 1024, 1024), share / 2)
        })
    });
    let [real, imaginary] = [constant.x, constant.y].map(|part| part as f32 / ONE as f32);
    format!("c = {real:.3} {imaginary:+.3}i")
}
