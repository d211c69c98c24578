#include "go_asm.h"
#include "textflag.h"

// The AAPCS64 calling convention, not Go's. loop_asm.go gives the signature.

// The loop's state lives in registers that a C function preserves. R27 and R28 are
// left alone: the assembler and the runtime have their own uses for them.
#define FIRST R19  // the first call
#define END R20    // just past the last call
#define NEXT R21   // the call to make
#define LEFT R22   // passes left in this sample
#define SAMPLE R23 // where this sample goes
#define SAMPLES_END R24
#define BATCH R25
#define LAST R26   // the previous reading of the clock

// The frame starts with the six arguments that do not fit in registers.
#define TIMESPEC 48
#define CLOCK 64
#define SAVED 80
#define FRAME 160

#define CLOCK_MONOTONIC 1

// NOW leaves the time in R0, in nanoseconds.
#define NOW \
	MOVD $CLOCK_MONOTONIC, R0 \
	ADD  $TIMESPEC, RSP, R1 \
	MOVD CLOCK(RSP), R9 \
	CALL (R9) \
	LDP  TIMESPEC(RSP), (R0, R1) \
	MOVD $1000000000, R2 \
	MADD R2, R1, R0, R0

GLOBL ·routine(SB), NOPTR|RODATA, $8
DATA ·routine(SB)/8, $timedLoop<>(SB)

TEXT timedLoop<>(SB), NOSPLIT|NOFRAME, $0
	SUB $FRAME, RSP
	STP (R19, R20), (SAVED+0)(RSP)
	STP (R21, R22), (SAVED+16)(RSP)
	STP (R23, R24), (SAVED+32)(RSP)
	STP (R25, R26), (SAVED+48)(RSP)
	STP (R29, R30), (SAVED+64)(RSP)
	ADD $(SAVED+64), RSP, R29

	MOVD R0, FIRST
	MOVD $Call__size, R9
	MADD R9, R0, R1, END
	MOVD R2, BATCH
	MOVD R3, SAMPLE
	ADD  R4<<3, R3, SAMPLES_END
	MOVD R5, CLOCK(RSP)
	NOW

sample:
	MOVD R0, LAST
	MOVD BATCH, LEFT

pass:
	MOVD FIRST, NEXT

call:
	// A callee may overwrite its stack arguments, so they are copied each time.
	LDP   (Call_args+64)(NEXT), (R10, R11)
	LDP   (Call_args+80)(NEXT), (R12, R13)
	LDP   (Call_args+96)(NEXT), (R14, R15)
	STP   (R10, R11), 0(RSP)
	STP   (R12, R13), 16(RSP)
	STP   (R14, R15), 32(RSP)
	LDP   (Call_args+0)(NEXT), (R0, R1)
	LDP   (Call_args+16)(NEXT), (R2, R3)
	LDP   (Call_args+32)(NEXT), (R4, R5)
	LDP   (Call_args+48)(NEXT), (R6, R7)
	MOVD  Call_fn(NEXT), R9
	CALL  (R9)
	MOVWU Call_failureMask(NEXT), R1
	ANDW  R1, R0
	CBNZ  R0, failed
	ADD   $Call__size, NEXT
	CMP   END, NEXT
	BNE   call
	SUB   $1, LEFT
	CBNZ  LEFT, pass

	NOW
	SUB    LAST, R0, R1
	MOVD.P R1, 8(SAMPLE)
	CMP    SAMPLES_END, SAMPLE
	BNE    sample
	MOVD   ZR, R0
	B      done

failed:
	SUB FIRST, NEXT
	ORR NEXT<<32, R0

done:
	LDP (SAVED+0)(RSP), (R19, R20)
	LDP (SAVED+16)(RSP), (R21, R22)
	LDP (SAVED+32)(RSP), (R23, R24)
	LDP (SAVED+48)(RSP), (R25, R26)
	LDP (SAVED+64)(RSP), (R29, R30)
	ADD $FRAME, RSP
	RET
