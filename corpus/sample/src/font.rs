//! Capitals and digits drawn with a pen.

use crate::canvas::{Canvas, PIXEL};
use crate::colour::{Colour, FULL, NIGHT, PAPER};
use crate::maths::{Point, point};

/// Each stroke is a run of points, each a digit for x (0 to 4) and one for y (0 to 6).
const LETTERS: [&str; 26] = [
    "062046 1434",
    "033344453606003041423303",
    "4130100105163645",
    "00304145360600",
    "40000646 0333",
    "400006 0333",
    "41301001051636454323",
    "0006 4046 0343",
    "1030 2026 1636",
    "4045361605",
    "0006 401346 0313",
    "000646",
    "0600244046",
    "06004640",
    "100105163645413010",
    "06003041423303",
    "100105163645413010 2446",
    "06003041423303 2346",
    "413010010213334445361605",
    "0040 2026",
    "000516364540",
    "002640",
    "0016223640",
    "0046 4006",
    "002340 2326",
    "00400646",
];
const DIGITS: [&str; 10] = [
    "100105163645413010",
    "112026 1636",
    "01103041420646",
    "01103041423323 334445361605",
    "36300444",
    "400002324345361605",
    "30100105163645443303",
    "004016",
    "13020110304142331304051636454433",
    "16364541301001021343",
];
const ADVANCE: i32 = 6;
const CAPITAL_HEIGHT: i32 = 6;

fn strokes(character: char) -> &'static str {
    match character.to_ascii_uppercase() {
        letter @ 'A'..='Z' => LETTERS[letter as usize - 'A' as usize],
        digit @ '0'..='9' => DIGITS[digit as usize - '0' as usize],
        '.' => "2626",
        ',' => "2517",
        '-' => "1333",
        '+' => "0343 2125",
        '=' => "0242 0444",
        '%' => "4006 0101 4545",
        _ => "",
    }
}

/// The width of `text` with capitals `size` high.
pub fn width(text: &str, size: i32) -> i32 {
    (text.chars().count() as i32 * ADVANCE - 2) * size / CAPITAL_HEIGHT
}

pub fn draw(canvas: &mut Canvas, text: &str, corner: Point, size: i32, colour: Colour) {
    for (character, column) in text.chars().zip(0..) {
        let place = |digits: &[u8]| {
            let on_grid = point(column * ADVANCE + i32::from(digits[0] - b'0'), i32::from(digits[1] - b'0'));
            corner + on_grid.scaled(size.into(), CAPITAL_HEIGHT.into())
        };
        for stroke in strokes(character).split_whitespace() {
            for ends in stroke.as_bytes().windows(4).step_by(2) {
                canvas.line(place(&ends[..2]), place(&ends[2..]), (size / 13).max(PIXEL / 2), colour, FULL);
            }
        }
    }
}

/// The height of the band that the caption covers.
pub fn caption_height(canvas: &Canvas) -> i32 {
    canvas.units(19)
}

pub fn draw_caption(canvas: &mut Canvas, text: &str) {
    let (extent, band, size) = (canvas.extent(), caption_height(canvas), canvas.units(6));
    canvas.rectangle(point(0, extent.y - band), point(extent.x, band), NIGHT, 200);
    draw(canvas, text, point(canvas.units(8) + PIXEL / 2, extent.y - (band + size) / 2), size, PAPER);
}
