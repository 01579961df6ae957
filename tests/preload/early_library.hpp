#pragma once

/// Makes and frees a large block under a lock that this library's fork handlers take.
void allocate_under_early_lock();

/// A large block that the library made before the preloaded one was initialised.
void* take_early_block();
