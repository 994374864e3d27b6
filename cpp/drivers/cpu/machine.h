// What this process may use of the machine.
#pragma once

#include <cstdint>
#include <string>

namespace metalcore::driver::cpu {

/// $METALCORE_CPU_THREADS, else the cores that the affinity mask and the cgroup's quota allow.
std::uint32_t usable_cores();

/// Physical memory, or the cgroup's limit if that is lower.
std::uint64_t usable_memory();

std::string processor_name();

/// Differs between any two processors for which `-march=native` may differ.
std::string processor_signature();

/// Bytes in the widest SIMD register.
std::uint32_t vector_bytes();

}  // namespace metalcore::driver::cpu
