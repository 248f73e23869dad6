//go:build !purego

#include "textflag.h"
#include "go_asm.h"

// func lz4Sequences(dst, block []byte, to, from int) (nextTo, nextFrom int)
//
// Whether a length needs a second byte is hard to predict, so no branch depends on it. Literals are copied as
// 32 bytes and matches as 64, and the next sequence overwrites the excess.
TEXT ·lz4Sequences(SB), NOSPLIT, $0-80
	MOVQ dst_base+0(FP), R14
	MOVQ dst_len+8(FP), R8
	MOVQ block_base+24(FP), R15
	MOVQ block_len+32(FP), R9
	MOVQ to+48(FP), DI
	MOVQ from+56(FP), SI
	SUBQ $96, R8                   // a sequence writes at most 32 + 64 bytes
	SUBQ $39, R9                   // and reads at most 2 + 32 + 3, and 2 of the next
	ADDQ R15, SI
	ADDQ R15, R9
	CMPQ SI, R9
	JGT  stop
	MOVBLZX (SI), DX               // the token
	MOVBLZX 1(SI), AX

	PCALIGN $64
sequence:
	CMPQ    DI, R8
	JGT     stop
	LEAQ    2(SI), R10
	RORXL   $4, DX, CX
	MOVBLZX CX, CX
	ADDL    $15, AX
	CMPL    DX, $0xf0
	CMOVLCC AX, CX                 // CX is the number of literals
	SBBQ    $0, R10                // R10 is where they are
	CMPL    CX, $32
	JA      stop
	MOVWLZX (R10)(CX*1), R11       // the distance to the match
	MOVBLZX 2(R10)(CX*1), AX
	VMOVDQU (R10), Y0
	ADDQ    $3, R10
	ANDL    $15, DX
	ADDL    $15, AX
	CMPL    DX, $15
	CMOVLCC AX, DX
	SBBQ    $0, R10                // R10 + CX is the next token
	ADDL    $4, DX                 // DX is the match's length
	LEAQ    (DI)(CX*1), R12        // R12 is where the match goes
	MOVQ    R12, BX
	SUBQ    R11, BX                // BX is where it comes from
	JB      stop
	CMPL    R11, DX
	JB      stop
	CMPL    DX, $64
	JA      stop
	LEAQ    (R12)(DX*1), R13
	LEAQ    (R10)(CX*1), SI
	MOVBLZX (SI), DX               // the next token is loaded before the stores, so that it never waits for them
	MOVBLZX 1(SI), AX
	VMOVDQU Y0, (R14)(DI*1)
	VMOVDQU (R14)(BX*1), Y1
	VMOVDQU 32(R14)(BX*1), Y2
	VMOVDQU Y1, (R14)(R12*1)
	VMOVDQU Y2, 32(R14)(R12*1)
	MOVQ    R13, DI
	CMPQ    SI, R9
	JLE     sequence

stop:
	VZEROUPPER
	SUBQ R15, SI
	MOVQ DI, nextTo+64(FP)
	MOVQ SI, nextFrom+72(FP)
	RET

// Each of these fills a vector: 2, a space, a backslash, '0' and 10.
DATA fills<>+0(SB)/4, $0x02020202
DATA fills<>+4(SB)/4, $0x20202020
DATA fills<>+8(SB)/4, $0x5c5c5c5c
DATA fills<>+12(SB)/4, $0x30303030
DATA fills<>+16(SB)/4, $0x0a0a0a0a
GLOBL fills<>(SB), RODATA|NOPTR, $20

// func classifyAVX2(text *byte, blocks int, stringStops, digitStops *byte)
TEXT ·classifyAVX2(SB), NOSPLIT, $0-32
	MOVQ         text+0(FP), SI
	MOVQ         blocks+8(FP), CX
	MOVQ         stringStops+16(FP), DI
	MOVQ         digitStops+24(FP), DX
	VPBROADCASTD fills<>+0(SB), Y8
	VPBROADCASTD fills<>+4(SB), Y9
	VPBROADCASTD fills<>+8(SB), Y10
	VPBROADCASTD fills<>+12(SB), Y11
	VPBROADCASTD fills<>+16(SB), Y12
	XORL         BX, BX

block:
	VMOVDQU   (SI), Y0
	VPXOR     Y8, Y0, Y1           // flipping this bit swaps the quote with the space
	VPMINUB   Y9, Y1, Y2
	VPCMPEQB  Y1, Y2, Y1           // so quotes and control characters are now at most a space
	VPCMPEQB  Y10, Y0, Y2
	VPOR      Y2, Y1, Y1
	VPMOVMSKB Y1, AX
	MOVL      AX, (DI)(BX*4)
	VPSUBB    Y11, Y0, Y1
	VPMAXUB   Y12, Y1, Y2
	VPCMPEQB  Y1, Y2, Y1           // less '0', all but the digits are at least 10
	VPMOVMSKB Y1, AX
	MOVL      AX, (DX)(BX*4)
	ADDQ      $32, SI
	INCQ      BX
	CMPQ      BX, CX
	JB        block
	VZEROUPPER
	RET

// RUN sets AX to the distance from a place to the next stop in a bitmap. If that is more than 56, AX is only known to be so too.
#define RUN(bitmap, place) \
	MOVL   place, AX               \
	SHRL   $3, AX                  \
	ANDNL  place, R14, CX          \
	SHRXQ  CX, (bitmap)(AX*1), AX  \
	TZCNTQ AX, AX

// NOTE stores a value, from DX to the given end, in the present step's slot.
#define NOTE(end, kind) \
	MOVL step_slot(BX), CX         \
	LEAQ (CX)(CX*2), CX            \
	MOVL DX, Value_Start(R9)(CX*4) \
	MOVL end, Value_End(R9)(CX*4)  \
	MOVB kind, Value_Kind(R9)(CX*4)

// func followAVX2(s *Shapes, index uint32, i int, values *Value) (stopped uint32, at int)
//
// SI is the text, R8 the steps, R9 the values, and R10 and R11 the bitmaps. R12 is the present step's index and
// BX its address. DI is where its text should be, and DX the place after that.
TEXT ·followAVX2(SB), NOSPLIT, $0-48
	MOVQ s+0(FP), AX
	MOVQ Shapes_text(AX), SI
	MOVQ Shapes_steps(AX), R8
	MOVQ Shapes_stringStops(AX), R10
	MOVQ Shapes_digitStops(AX), R11
	MOVL index+8(FP), R12
	MOVQ i+16(FP), DI
	MOVQ values+24(FP), R9
	MOVL $~7, R14
	JMP  load

	PCALIGN $64
next:
	MOVL step_next(BX), R12

load:
	VMOVDQU (SI)(DI*1), Y0
	MOVQ    (SI)(DI*1), R15

compare:
	// Step 0 has no text and finishes, so it needs no test here. Alternatives mostly differ in their first
	// eight bytes. Comparing those first shows a wrong guess of the CPU's sooner than the vectors would.
	RORXQ     $58, R12, BX         // a step has 64 bytes
	ADDQ      R8, BX
	MOVQ      step_text(BX), AX
	XORQ      R15, AX
	TESTQ     step_headMask(BX), AX
	JNZ       other
	VPCMPEQB  step_text(BX), Y0, Y1
	VPMOVMSKB Y1, AX
	ANDNL     step_mask(BX), AX, AX
	JNZ       other
	MOVL      step_size(BX), DX
	ADDL      DI, DX
	CMPB      step_then(BX), $const_scalar
	JNE       notScalar
	MOVBLZX   (SI)(DX*1), R13
	CMPL      R13, $'"'
	JNE       notString

	INCL DX
	RUN(R10, DX)
	LEAL (DX)(AX*1), R13
	CMPL AX, $56
	JA   longString

stringEnd:
	CMPB  (SI)(R13*1), $'"'
	JNE   escapes
	LEAL  1(R13), DI
	CMPL  R13, DX
	SETNE AX                       // Plain is 1, and Absent 0
	NOTE(R13, AX)
	JMP   next

other:
	MOVL step_other(BX), R12
	JMP  compare

notString:
	MOVL DX, DI
	SUBL $'0', R13
	CMPL R13, $9
	JA   notDigit

digits:
	RUN(R11, DI)
	ADDL AX, DI
	DECL AX
	CMPL AX, $56
	JAE  stop                      // there are no digits, or very many
	CMPL AX, $1
	ADCL $0, R13
	JZ   stop                      // a zero is followed by more digits
	CMPB (SI)(DI*1), $'.'
	JEQ  fraction

numberEnd:
	NOTE(DI, $const_Number)
	JMP next

fraction:
	INCL DI
	RUN(R11, DI)
	ADDL AX, DI
	DECL AX
	CMPL AX, $56
	JB   numberEnd
	JMP  stop

notDigit:
	CMPL    R13, $('-'-'0')
	JNE     word
	INCL    DI
	MOVBLZX (SI)(DI*1), R13
	SUBL    $'0', R13
	JMP     digits

word:
	// Nor does a branch depend on which of the three words it is. "alse" follows the f.
	XORL    R15, R15
	CMPL    R13, $('f'-'0')
	SETEQ   R15
	ADDL    R15, DI
	MOVL    (SI)(DI*1), AX
	ADDL    $4, DI
	MOVL    $0x65757274, CX        // "true"
	MOVL    $0x65736c61, R13       // "alse"
	TESTL   R15, R15
	CMOVLNE R13, CX
	MOVL    $const_Boolean, R15
	MOVL    $const_Absent, R13
	CMPB    (SI)(DX*1), $'n'
	CMOVLEQ R13, R15
	MOVL    $0x6c6c756e, R13       // "null"
	CMOVLEQ R13, CX
	CMPL    AX, CX
	JNE     noScalar
	NOTE(DI, R15)
	JMP     next

noScalar:
	MOVL DX, DI
	SUBL step_size(BX), DI
	MOVL step_other(BX), R12
	JMP  load

longString:
	LEAL 56(DX), R13

moreString:
	RUN(R10, R13)
	ADDL $56, R13
	CMPL AX, $56
	JA   moreString
	LEAL -56(R13)(AX*1), R13
	JMP  stringEnd

notScalar:
	CMPB step_then(BX), $const_anything
	JAE  stop
	MOVL DX, DI
	CMPB step_then(BX), $const_moreText
	JEQ  next
	MOVL step_slot(BX), CX
	LEAQ (CX)(CX*2), CX
	MOVL DX, Value_End(R9)(CX*4)
	CMPB step_then(BX), $const_closing
	JEQ  next
	CMPB Value_Kind(R9)(CX*4), $const_Absent
	MOVL DX, Value_Start(R9)(CX*4)
	MOVB $const_Nested, Value_Kind(R9)(CX*4)
	JEQ  next
	XORL R12, R12
	JMP  stop

escapes:
	DECL DX

stop:
	VZEROUPPER
	MOVL R12, stopped+32(FP)
	MOVQ DX, at+40(FP)
	RET
