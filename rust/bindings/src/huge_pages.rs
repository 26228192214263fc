//! An allocator that maps each large block on its own and asks Linux for huge pages, as NumPy does.
//!
//! Small pages are slow to fault in, and the C library's heaps would keep freed blocks where neither
//! NumPy nor another thread can use them. On a whole-body scan that is a fifth of the peak memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;

const HUGE_PAGE: usize = 2 << 20;
/// Every mapping is aligned at least to this.
const SMALLEST_PAGE: usize = 4 << 10;

#[global_allocator]
static ALLOCATOR: HugePages = HugePages;

struct HugePages;

/// The length of the mapping that holds a block, if it is large enough for one.
fn mapped_length(size: usize, align: usize) -> Option<usize> {
    (size >= HUGE_PAGE && align <= SMALLEST_PAGE).then(|| size.next_multiple_of(HUGE_PAGE))
}

// SAFETY: a block's layout alone decides whether it is a mapping or the system's, so each is resized and
// freed as it was made. A new mapping is zeroed, aligned to a page, and at least as long as the block.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        mapped_length(layout.size(), layout.align())
            .map_or_else(|| unsafe { System.alloc(layout) }, map)
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        mapped_length(layout.size(), layout.align())
            .map_or_else(|| unsafe { System.alloc_zeroed(layout) }, map)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match mapped_length(layout.size(), layout.align()) {
            Some(length) => _ = unsafe { libc::munmap(block.cast(), length) },
            None => unsafe { System.dealloc(block, layout) },
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        match [layout.size(), size].map(|size| mapped_length(size, layout.align())) {
            [None, None] => unsafe { System.realloc(block, layout, size) },
            [Some(old), Some(new)] => {
                or_null(unsafe { libc::mremap(block.cast(), old, new, libc::MREMAP_MAYMOVE) })
            }
            _ => unsafe {
                let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
                if !moved.is_null() {
                    moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                    self.dealloc(block, layout);
                }
                moved
            },
        }
    }
}

fn map(length: usize) -> *mut u8 {
    let (access, kind) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the mapping is new. The advice changes no memory, and fails harmlessly without huge pages.
    unsafe {
        let block = or_null(libc::mmap(null_mut(), length, access, kind, -1, 0));
        if !block.is_null() {
            libc::madvise(block.cast(), length, libc::MADV_HUGEPAGE);
        }
        block
    }
}

fn or_null(mapping: *mut libc::c_void) -> *mut u8 {
    if mapping == libc::MAP_FAILED { null_mut() } else { mapping.cast() }
}
