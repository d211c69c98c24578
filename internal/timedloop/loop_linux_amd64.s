#include "go_asm.h"
#include "textflag.h"

// The System V calling convention, not Go's. loop_asm.go gives the signature.

// What the inner loop needs lives in registers that a C function preserves.
#define FIRST R12  // the first call
#define END R13    // just past the last call
#define NEXT BX    // the call to make
#define LEFT R14   // passes left in this sample
#define SAMPLE R15 // where this sample goes

// The frame starts with the eight arguments that do not fit in registers.
#define SECONDS 64 // a struct timespec
#define NANOS 72
#define LAST 80    // the previous reading of the clock
#define BATCH 88
#define SAMPLES_END 96
#define CLOCK 104
// With the return address and five pushes, this leaves the stack aligned to 16 bytes.
#define FRAME 112

#define CLOCK_MONOTONIC 1

// NOW leaves the time in AX, in nanoseconds.
#define NOW \
	MOVL  $CLOCK_MONOTONIC, DI \
	LEAQ  SECONDS(SP), SI \
	MOVQ  CLOCK(SP), AX \
	CALL  AX \
	IMUL3Q $1000000000, SECONDS(SP), AX \
	ADDQ  NANOS(SP), AX

GLOBL ·routine(SB), NOPTR|RODATA, $8
DATA ·routine(SB)/8, $timedLoop<>(SB)

TEXT timedLoop<>(SB), NOSPLIT|NOFRAME, $0
	PUSHQ BX
	PUSHQ R12
	PUSHQ R13
	PUSHQ R14
	PUSHQ R15
	ADJSP $FRAME

	MOVQ   DI, FIRST
	IMUL3Q $Call__size, SI, END
	ADDQ   FIRST, END
	MOVQ   DX, BATCH(SP)
	MOVQ   CX, SAMPLE
	LEAQ   (CX)(R8*8), AX
	MOVQ   AX, SAMPLES_END(SP)
	MOVQ   R9, CLOCK(SP)
	NOW

sample:
	MOVQ AX, LAST(SP)
	MOVQ BATCH(SP), LEFT

pass:
	MOVQ FIRST, NEXT

call:
	// A callee may overwrite its stack arguments, so they are copied each time.
	MOVUPS (Call_args+48)(NEXT), X0
	MOVUPS (Call_args+64)(NEXT), X1
	MOVUPS (Call_args+80)(NEXT), X2
	MOVUPS (Call_args+96)(NEXT), X3
	MOVUPS X0, 0(SP)
	MOVUPS X1, 16(SP)
	MOVUPS X2, 32(SP)
	MOVUPS X3, 48(SP)
	MOVQ   (Call_args+0)(NEXT), DI
	MOVQ   (Call_args+8)(NEXT), SI
	MOVQ   (Call_args+16)(NEXT), DX
	MOVQ   (Call_args+24)(NEXT), CX
	MOVQ   (Call_args+32)(NEXT), R8
	MOVQ   (Call_args+40)(NEXT), R9
	MOVQ   Call_fn(NEXT), R11
	XORL   AX, AX // tells a variadic function that no argument is a float
	CALL   R11
	ANDL   Call_failureMask(NEXT), AX
	JNE    failed
	ADDQ   $Call__size, NEXT
	CMPQ   NEXT, END
	JNE    call
	DECQ   LEFT
	JNE    pass

	NOW
	MOVQ AX, CX
	SUBQ LAST(SP), CX
	MOVQ CX, (SAMPLE)
	ADDQ $8, SAMPLE
	CMPQ SAMPLE, SAMPLES_END(SP)
	JNE  sample
	XORL AX, AX
	JMP  done

failed:
	SUBQ FIRST, NEXT
	SHLQ $32, NEXT
	ORQ  NEXT, AX

done:
	ADJSP $-FRAME
	POPQ  R15
	POPQ  R14
	POPQ  R13
	POPQ  R12
	POPQ  BX
	RET
