; Once two kernels are inlined, the stores of the first issue beside the multiplies of the second,
; though their buffers are parts of one symbol. A load of what was just stored still waits for it.
; RUN: rowcast llc %s --emit asm | FileCheck %s

; CHECK-LABEL: main:
; CHECK:      vstore.32 {{.*}}; vfmul.40
; CHECK:      vstore.32 {{v[0-9]+}}, [r0 + arena + 1792]
; CHECK-NEXT: vload.32 {{v[0-9]+}}, [r0 + arena + 1792]
; CHECK:      ret

target datalayout = "e-p:32:32-i64:32-n32"

@arena = global [8192 x i8] zeroinitializer, align 256

declare <64 x i32> @llvm.dsp.vload.32(ptr) nounwind willreturn memory(argmem: read)
declare void @llvm.dsp.vstore.32(<64 x i32>, ptr) nounwind willreturn memory(argmem: write)
declare <64 x i32> @llvm.dsp.vfmul.40(<64 x i32>, <64 x i32>) nounwind willreturn memory(none)

define internal void @square(ptr noalias %from, ptr noalias %to, i32 %count) alwaysinline {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %source = getelementptr <64 x i32>, ptr %from, i32 %i
  %target = getelementptr <64 x i32>, ptr %to, i32 %i
  %x = call <64 x i32> @llvm.dsp.vload.32(ptr %source)
  %y = call <64 x i32> @llvm.dsp.vfmul.40(<64 x i32> %x, <64 x i32> %x)
  call void @llvm.dsp.vstore.32(<64 x i32> %y, ptr %target)
  %next = add i32 %i, 1
  %done = icmp eq i32 %next, %count
  br i1 %done, label %exit, label %loop
exit:
  ret void
}

define void @main() {
  %a = getelementptr i8, ptr @arena, i32 1024
  %b = getelementptr i8, ptr @arena, i32 2048
  %c = getelementptr i8, ptr @arena, i32 4096
  %last = getelementptr i8, ptr @arena, i32 1792
  call void @square(ptr @arena, ptr %a, i32 4)
  call void @square(ptr %b, ptr %c, i32 2)
  call void @square(ptr %last, ptr @arena, i32 1)
  ret void
}
