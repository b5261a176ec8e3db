; LLVM calls these on a processor that cannot round or convert fp16 itself. musl has no
; `roundevenf`, and libgcc has the conversions only from version 12, so such an object has its own.

@llvm.compiler.used = appending global [3 x ptr]
  [ptr @roundevenf, ptr @__extendhfsf2, ptr @__truncsfhf2], section "llvm.metadata"

; From 2^23 up every float is whole, so adding that much rounds a smaller one, with ties to even.
define internal float @roundevenf(float %x) {
  %size = call float @llvm.fabs.f32(float %x)
  %raised = fadd float %size, 8388608.0
  %whole = fsub float %raised, 8388608.0
  %signed = call float @llvm.copysign.f32(float %whole, float %x)
  %has_fraction = fcmp olt float %size, 8388608.0
  %result = select i1 %has_fraction, float %signed, float %x
  ret float %result
}

; The exponent's bias grows by 112, and an exponent of all ones stays so. A subnormal is a count of
; 2^-24.
define internal float @__extendhfsf2(half %x) {
  %narrow = bitcast half %x to i16
  %bits = zext i16 %narrow to i32
  %size = and i32 %bits, u0x7FFF
  %shifted = shl i32 %size, 13
  %normal = add i32 %shifted, u0x38000000
  %special = or i32 %shifted, u0x7F800000
  %count = sitofp i32 %size to float
  %scaled = fmul float %count, 0x3E70000000000000
  %subnormal = bitcast float %scaled to i32
  %is_subnormal = icmp ult i32 %size, u0x0400
  %is_finite = icmp ult i32 %size, u0x7C00
  %finite = select i1 %is_subnormal, i32 %subnormal, i32 %normal
  %unsigned = select i1 %is_finite, i32 %finite, i32 %special
  %low_sign = and i32 %bits, u0x8000
  %sign = shl i32 %low_sign, 16
  %signed = or i32 %unsigned, %sign
  %result = bitcast i32 %signed to float
  ret float %result
}

; A normal result drops 13 bits, after adding half of the last bit that stays, less one if that bit
; is even. For a subnormal one, adding 0.5 rounds to a multiple of 2^-24 and leaves the count.
define internal half @__truncsfhf2(float %x) {
  %bits = bitcast float %x to i32
  %size = and i32 %bits, u0x7FFFFFFF
  %kept = lshr i32 %size, 13
  %odd = and i32 %kept, 1
  %rebiased = sub i32 %size, u0x38000000
  %nearly = add i32 %rebiased, u0x0FFF
  %rounded = add i32 %nearly, %odd
  %unbounded = lshr i32 %rounded, 13
  %normal = call i32 @llvm.umin.i32(i32 %unbounded, i32 u0x7C00)
  %magnitude = bitcast i32 %size to float
  %raised = fadd float %magnitude, 0.5
  %raised_bits = bitcast float %raised to i32
  %subnormal = and i32 %raised_bits, u0x07FF
  %is_subnormal = icmp ult i32 %size, u0x38800000
  %is_nan = icmp ugt i32 %size, u0x7F800000
  %number = select i1 %is_subnormal, i32 %subnormal, i32 %normal
  %unsigned = select i1 %is_nan, i32 u0x7E00, i32 %number
  %high = lshr i32 %bits, 16
  %sign = and i32 %high, u0x8000
  %signed = or i32 %unsigned, %sign
  %narrow = trunc i32 %signed to i16
  %result = bitcast i16 %narrow to half
  ret half %result
}
