//! A small program to compile with DWARF, and as a relocatable object.

#![no_std]

#[panic_handler]
fn stop(_: &core::panic::PanicInfo) -> ! {
    core::arch::wasm32::unreachable()
}

#[unsafe(no_mangle)]
pub extern "C" fn mix(mut left: u32, mut right: u32, cells: &mut [u32; 4]) -> u32 {
    while left > right {
        let (sum, product) = (cells[0] ^ cells[1], cells[2].wrapping_mul(cells[3]));
        cells[(left & 3) as usize] = sum.wrapping_add(product);
        (left, right) = (left / 2, right ^ sum);
    }
    left
}
