/* The intrinsics of rowcast's DSP, for C. Generated from the instruction table.
 *
 *     clang --target=i386 -O2 -ffreestanding -fno-vectorize -fno-slp-vectorize -S -emit-llvm kernel.c
 *     rowcast llc kernel.ll
 *
 * A vector is DSP_LANES words, whatever it holds. For a machine that does not have 64 lanes, define
 * DSP_LANES. A mask is a vector of 0 and 0xFF bytes here, and a mask register once compiled.
 */
#ifndef ROWCAST_DSP_H
#define ROWCAST_DSP_H

#ifndef DSP_LANES
#define DSP_LANES 64
#endif
#define DSP_VECTOR_BYTES (4 * DSP_LANES)

typedef int dsp_vector __attribute__((vector_size(DSP_VECTOR_BYTES)));
typedef dsp_vector dsp_mask;
typedef struct { dsp_vector even, odd; } dsp_pair;

/* For variables. One that names no memory goes to SRAM, unless it would fill half of that. */
#define DSP_ALIGNED __attribute__((aligned(DSP_VECTOR_BYTES)))
#define DSP_SRAM __attribute__((section(".sram.data")))
#define DSP_DRAM __attribute__((section(".dram.data")))

#define DSP_INTRINSIC(name, ...) __asm__("llvm.dsp." name) __attribute__((nothrow, __VA_ARGS__))

/* Scalar */
int dsp_mulhr(int, int) DSP_INTRINSIC("mulhr", const);
float dsp_frecip(float) DSP_INTRINSIC("frecip", const);
float dsp_frsqrt(float) DSP_INTRINSIC("frsqrt", const);
float dsp_fcvt_20_40_o(float) DSP_INTRINSIC("fcvt.20.40.o", leaf);
int dsp_overflow(void) DSP_INTRINSIC("overflow", leaf);

/* Control */
void dsp_trap(int) DSP_INTRINSIC("trap", noreturn);

/* Memory */
dsp_vector dsp_vloadr_16(const void *) DSP_INTRINSIC("vloadr.16", pure);
dsp_vector dsp_vloadr_32(const void *) DSP_INTRINSIC("vloadr.32", pure);
dsp_vector dsp_vloadr_64(const void *) DSP_INTRINSIC("vloadr.64", pure);
dsp_vector dsp_vload_32(const void *) DSP_INTRINSIC("vload.32", pure);
dsp_vector dsp_vloadm_32(const void *, dsp_mask) DSP_INTRINSIC("vloadm.32", pure);
dsp_vector dsp_vloadu_32(const void *) DSP_INTRINSIC("vloadu.32", pure);
dsp_vector dsp_vloadum_32(const void *, dsp_mask) DSP_INTRINSIC("vloadum.32", pure);
void dsp_vstore_32(dsp_vector, void *) DSP_INTRINSIC("vstore.32", leaf);
void dsp_vstorem_32(dsp_vector, void *, dsp_mask) DSP_INTRINSIC("vstorem.32", leaf);
void dsp_vstoreu_32(dsp_vector, void *) DSP_INTRINSIC("vstoreu.32", leaf);
void dsp_vstoreum_32(dsp_vector, void *, dsp_mask) DSP_INTRINSIC("vstoreum.32", leaf);
int dsp_dma_1d(void *, const void *, int) DSP_INTRINSIC("dma.1d", leaf);
int dsp_dma_2d(void *, const void *, int, int, int, int) DSP_INTRINSIC("dma.2d", leaf);
int dsp_dma_3d(void *, const void *, int, int, int, int, int, int, int) DSP_INTRINSIC("dma.3d", leaf);
void dsp_dma_wait(int) DSP_INTRINSIC("dma.wait", leaf);

/* Vector multiply */
dsp_vector dsp_vfmul_40(dsp_vector, dsp_vector) DSP_INTRINSIC("vfmul.40", const);
dsp_vector dsp_vfmac_40(dsp_vector, dsp_vector, dsp_vector) DSP_INTRINSIC("vfmac.40", const);
dsp_vector dsp_vfmsb_40(dsp_vector, dsp_vector, dsp_vector) DSP_INTRINSIC("vfmsb.40", const);
dsp_vector dsp_vfmul_20(dsp_vector, dsp_vector) DSP_INTRINSIC("vfmul.20", const);
dsp_vector dsp_vfmac_20(dsp_vector, dsp_vector, dsp_vector) DSP_INTRINSIC("vfmac.20", const);
dsp_pair dsp_vfmacw_20(dsp_vector, dsp_vector, dsp_vector, dsp_vector) DSP_INTRINSIC("vfmacw.20", const);
dsp_vector dsp_vfmul_10(dsp_vector, dsp_vector) DSP_INTRINSIC("vfmul.10", const);
dsp_vector dsp_vfmac_10(dsp_vector, dsp_vector, dsp_vector) DSP_INTRINSIC("vfmac.10", const);
dsp_vector dsp_vfmac_10_us(dsp_vector, dsp_vector, dsp_vector) DSP_INTRINSIC("vfmac.10.us", const);
dsp_vector dsp_vfmac_10_uu(dsp_vector, dsp_vector, dsp_vector) DSP_INTRINSIC("vfmac.10.uu", const);
dsp_vector dsp_vmac_16(dsp_vector, dsp_vector, dsp_vector) DSP_INTRINSIC("vmac.16", const);
dsp_vector dsp_vmul_32(dsp_vector, dsp_vector) DSP_INTRINSIC("vmul.32", const);
dsp_vector dsp_vmulh_32(dsp_vector, dsp_vector) DSP_INTRINSIC("vmulh.32", const);
dsp_vector dsp_vadd_40(dsp_vector, dsp_vector) DSP_INTRINSIC("vadd.40", const);
dsp_vector dsp_vsub_40(dsp_vector, dsp_vector) DSP_INTRINSIC("vsub.40", const);
dsp_vector dsp_vadd_20(dsp_vector, dsp_vector) DSP_INTRINSIC("vadd.20", const);
dsp_vector dsp_vsub_20(dsp_vector, dsp_vector) DSP_INTRINSIC("vsub.20", const);
dsp_vector dsp_vfmac_20_o(dsp_vector, dsp_vector, dsp_vector) DSP_INTRINSIC("vfmac.20.o", leaf);

/* Vector ALU */
dsp_vector dsp_vmov(dsp_vector) DSP_INTRINSIC("vmov", const);
dsp_vector dsp_vadd_32(dsp_vector, dsp_vector) DSP_INTRINSIC("vadd.32", const);
dsp_vector dsp_vsub_32(dsp_vector, dsp_vector) DSP_INTRINSIC("vsub.32", const);
dsp_vector dsp_vmin_40(dsp_vector, dsp_vector) DSP_INTRINSIC("vmin.40", const);
dsp_vector dsp_vmax_40(dsp_vector, dsp_vector) DSP_INTRINSIC("vmax.40", const);
dsp_vector dsp_vmin_20(dsp_vector, dsp_vector) DSP_INTRINSIC("vmin.20", const);
dsp_vector dsp_vmax_20(dsp_vector, dsp_vector) DSP_INTRINSIC("vmax.20", const);
dsp_vector dsp_vmin_32(dsp_vector, dsp_vector) DSP_INTRINSIC("vmin.32", const);
dsp_vector dsp_vmax_32(dsp_vector, dsp_vector) DSP_INTRINSIC("vmax.32", const);
dsp_vector dsp_vmin_u32(dsp_vector, dsp_vector) DSP_INTRINSIC("vmin.u32", const);
dsp_vector dsp_vmax_u32(dsp_vector, dsp_vector) DSP_INTRINSIC("vmax.u32", const);
dsp_vector dsp_vand(dsp_vector, dsp_vector) DSP_INTRINSIC("vand", const);
dsp_vector dsp_vor(dsp_vector, dsp_vector) DSP_INTRINSIC("vor", const);
dsp_vector dsp_vxor(dsp_vector, dsp_vector) DSP_INTRINSIC("vxor", const);
dsp_vector dsp_vshl_32(dsp_vector, dsp_vector) DSP_INTRINSIC("vshl.32", const);
dsp_vector dsp_vshr_32(dsp_vector, dsp_vector) DSP_INTRINSIC("vshr.32", const);
dsp_vector dsp_vshr_u32(dsp_vector, dsp_vector) DSP_INTRINSIC("vshr.u32", const);
dsp_vector dsp_vshrr_32(dsp_vector, dsp_vector) DSP_INTRINSIC("vshrr.32", const);
dsp_mask dsp_vcmp_eq_40(dsp_vector, dsp_vector) DSP_INTRINSIC("vcmp.eq.40", const);
dsp_mask dsp_vcmp_ne_40(dsp_vector, dsp_vector) DSP_INTRINSIC("vcmp.ne.40", const);
dsp_mask dsp_vcmp_lt_40(dsp_vector, dsp_vector) DSP_INTRINSIC("vcmp.lt.40", const);
dsp_mask dsp_vcmp_le_40(dsp_vector, dsp_vector) DSP_INTRINSIC("vcmp.le.40", const);
dsp_mask dsp_vcmp_eq_32(dsp_vector, dsp_vector) DSP_INTRINSIC("vcmp.eq.32", const);
dsp_mask dsp_vcmp_ne_32(dsp_vector, dsp_vector) DSP_INTRINSIC("vcmp.ne.32", const);
dsp_mask dsp_vcmp_lt_32(dsp_vector, dsp_vector) DSP_INTRINSIC("vcmp.lt.32", const);
dsp_mask dsp_vcmp_le_32(dsp_vector, dsp_vector) DSP_INTRINSIC("vcmp.le.32", const);
dsp_mask dsp_vcmp_lt_u32(dsp_vector, dsp_vector) DSP_INTRINSIC("vcmp.lt.u32", const);
dsp_mask dsp_vcmp_le_u32(dsp_vector, dsp_vector) DSP_INTRINSIC("vcmp.le.u32", const);
dsp_vector dsp_vsel(dsp_mask, dsp_vector, dsp_vector) DSP_INTRINSIC("vsel", const);
dsp_mask dsp_mand(dsp_mask, dsp_mask) DSP_INTRINSIC("mand", const);
dsp_mask dsp_mor(dsp_mask, dsp_mask) DSP_INTRINSIC("mor", const);
dsp_mask dsp_mxor(dsp_mask, dsp_mask) DSP_INTRINSIC("mxor", const);
dsp_mask dsp_mmov(dsp_mask) DSP_INTRINSIC("mmov", const);
dsp_mask dsp_mnot(dsp_mask) DSP_INTRINSIC("mnot", const);
dsp_vector dsp_vfrommask(dsp_mask) DSP_INTRINSIC("vfrommask", const);
dsp_mask dsp_vtomask(dsp_vector) DSP_INTRINSIC("vtomask", const);
dsp_mask dsp_mfirst(int) DSP_INTRINSIC("mfirst", const);
dsp_vector dsp_vcvt_40_32(dsp_vector) DSP_INTRINSIC("vcvt.40.32", const);
dsp_vector dsp_vcvt_40_u32(dsp_vector) DSP_INTRINSIC("vcvt.40.u32", const);
dsp_vector dsp_vcvt_32_40(dsp_vector) DSP_INTRINSIC("vcvt.32.40", const);
dsp_vector dsp_vcvt_u32_40(dsp_vector) DSP_INTRINSIC("vcvt.u32.40", const);
dsp_vector dsp_vround_40(dsp_vector) DSP_INTRINSIC("vround.40", const);
dsp_vector dsp_vfloor_40(dsp_vector) DSP_INTRINSIC("vfloor.40", const);
dsp_vector dsp_vceil_40(dsp_vector) DSP_INTRINSIC("vceil.40", const);
dsp_vector dsp_vwiden_s8(dsp_vector) DSP_INTRINSIC("vwiden.s8", const);
dsp_vector dsp_vwiden_u8(dsp_vector) DSP_INTRINSIC("vwiden.u8", const);
dsp_vector dsp_vwiden_s16(dsp_vector) DSP_INTRINSIC("vwiden.s16", const);
dsp_vector dsp_vwiden_u16(dsp_vector) DSP_INTRINSIC("vwiden.u16", const);
dsp_vector dsp_vwiden_20(dsp_vector) DSP_INTRINSIC("vwiden.20", const);
dsp_vector dsp_vnarrow_s8(dsp_vector) DSP_INTRINSIC("vnarrow.s8", const);
dsp_vector dsp_vnarrow_u8(dsp_vector) DSP_INTRINSIC("vnarrow.u8", const);
dsp_vector dsp_vnarrow_s16(dsp_vector) DSP_INTRINSIC("vnarrow.s16", const);
dsp_vector dsp_vnarrow_u16(dsp_vector) DSP_INTRINSIC("vnarrow.u16", const);
dsp_vector dsp_vnarrow_20(dsp_vector) DSP_INTRINSIC("vnarrow.20", const);
dsp_vector dsp_vsplat_32(int) DSP_INTRINSIC("vsplat.32", const);
dsp_vector dsp_vperm_32(dsp_vector, dsp_vector) DSP_INTRINSIC("vperm.32", const);
dsp_vector dsp_vperm_16(dsp_vector, dsp_vector) DSP_INTRINSIC("vperm.16", const);
dsp_vector dsp_vperm2_32(dsp_vector, dsp_vector, dsp_vector) DSP_INTRINSIC("vperm2.32", const);
int dsp_vextract_32(dsp_vector, int) DSP_INTRINSIC("vextract.32", const);
dsp_vector dsp_vsum_40(dsp_vector) DSP_INTRINSIC("vsum.40", const);
dsp_vector dsp_vsum_32(dsp_vector) DSP_INTRINSIC("vsum.32", const);
dsp_vector dsp_vmaxall_40(dsp_vector) DSP_INTRINSIC("vmaxall.40", const);
dsp_vector dsp_vmaxall_32(dsp_vector) DSP_INTRINSIC("vmaxall.32", const);
dsp_vector dsp_vminall_40(dsp_vector) DSP_INTRINSIC("vminall.40", const);
dsp_vector dsp_vminall_32(dsp_vector) DSP_INTRINSIC("vminall.32", const);
dsp_vector dsp_vrecip_40(dsp_vector) DSP_INTRINSIC("vrecip.40", const);
dsp_vector dsp_vrsqrt_40(dsp_vector) DSP_INTRINSIC("vrsqrt.40", const);
dsp_vector dsp_vnarrow_20_o(dsp_vector) DSP_INTRINSIC("vnarrow.20.o", leaf);
dsp_vector dsp_vperm_8(dsp_vector, dsp_vector) DSP_INTRINSIC("vperm.8", const);
dsp_vector dsp_vcvt_40_s8(dsp_vector) DSP_INTRINSIC("vcvt.40.s8", const);

#endif
