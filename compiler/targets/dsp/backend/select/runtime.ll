; The C library routines that LLVM's memory intrinsics stand for. A module gets those that it
; calls and does not define.

target datalayout = "e-p:32:32-i64:32-n32"

define ptr @memcpy(ptr noalias %to, ptr noalias %from, i32 %size) noinline {
entry:
  %to.bits = ptrtoint ptr %to to i32
  %from.bits = ptrtoint ptr %from to i32
  %either = or i32 %to.bits, %from.bits
  %misalignment = and i32 %either, 3
  %aligned = icmp eq i32 %misalignment, 0
  %quarter = lshr i32 %size, 2
  %words = select i1 %aligned, i32 %quarter, i32 0
  %word.bytes = shl i32 %words, 2
  %no.words = icmp eq i32 %words, 0
  br i1 %no.words, label %rest, label %word
word:
  %w = phi i32 [ 0, %entry ], [ %w.next, %word ]
  %w.from = getelementptr i32, ptr %from, i32 %w
  %w.to = getelementptr i32, ptr %to, i32 %w
  %w.value = load i32, ptr %w.from, align 4
  store i32 %w.value, ptr %w.to, align 4
  %w.next = add i32 %w, 1
  %w.done = icmp eq i32 %w.next, %words
  br i1 %w.done, label %rest, label %word
rest:
  %no.bytes = icmp eq i32 %word.bytes, %size
  br i1 %no.bytes, label %done, label %byte
byte:
  %b = phi i32 [ %word.bytes, %rest ], [ %b.next, %byte ]
  %b.from = getelementptr i8, ptr %from, i32 %b
  %b.to = getelementptr i8, ptr %to, i32 %b
  %b.value = load i8, ptr %b.from
  store i8 %b.value, ptr %b.to
  %b.next = add i32 %b, 1
  %b.done = icmp eq i32 %b.next, %size
  br i1 %b.done, label %done, label %byte
done:
  ret ptr %to
}

define ptr @memmove(ptr %to, ptr %from, i32 %size) noinline {
entry:
  %forwards = icmp ult ptr %to, %from
  %last = sub i32 %size, 1
  %first = select i1 %forwards, i32 0, i32 %last
  %step = select i1 %forwards, i32 1, i32 -1
  %empty = icmp eq i32 %size, 0
  br i1 %empty, label %done, label %byte
byte:
  %left = phi i32 [ %size, %entry ], [ %left.next, %byte ]
  %at = phi i32 [ %first, %entry ], [ %at.next, %byte ]
  %source = getelementptr i8, ptr %from, i32 %at
  %target = getelementptr i8, ptr %to, i32 %at
  %value = load i8, ptr %source
  store i8 %value, ptr %target
  %at.next = add i32 %at, %step
  %left.next = sub i32 %left, 1
  %finished = icmp eq i32 %left.next, 0
  br i1 %finished, label %done, label %byte
done:
  ret ptr %to
}

define ptr @memset(ptr %to, i8 %value, i32 %size) noinline {
entry:
  %to.bits = ptrtoint ptr %to to i32
  %misalignment = and i32 %to.bits, 3
  %aligned = icmp eq i32 %misalignment, 0
  %quarter = lshr i32 %size, 2
  %words = select i1 %aligned, i32 %quarter, i32 0
  %word.bytes = shl i32 %words, 2
  %wide = zext i8 %value to i32
  %pattern = mul i32 %wide, 16843009
  %no.words = icmp eq i32 %words, 0
  br i1 %no.words, label %rest, label %word
word:
  %w = phi i32 [ 0, %entry ], [ %w.next, %word ]
  %w.to = getelementptr i32, ptr %to, i32 %w
  store i32 %pattern, ptr %w.to, align 4
  %w.next = add i32 %w, 1
  %w.done = icmp eq i32 %w.next, %words
  br i1 %w.done, label %rest, label %word
rest:
  %no.bytes = icmp eq i32 %word.bytes, %size
  br i1 %no.bytes, label %done, label %byte
byte:
  %b = phi i32 [ %word.bytes, %rest ], [ %b.next, %byte ]
  %b.to = getelementptr i8, ptr %to, i32 %b
  store i8 %value, ptr %b.to
  %b.next = add i32 %b, 1
  %b.done = icmp eq i32 %b.next, %size
  br i1 %b.done, label %done, label %byte
done:
  ret ptr %to
}
