"""The bits of every IPU21 instruction. The assembler, the disassembler and the emulator all read this one table.

`DOCUMENTED` holds the 359 encodings of Graphcore's LLVM fork (github.com/graphcore/llvm-project-fork). Graphcore's
*Tile Vertex ISA* 1.3.1 says what they do. `EXCHANGE` holds those that only the peer, ipu-stack, describes.

A heading gives the pipeline, the contexts that may run the instructions, `alone` if no bundle may hold them, and the
operands in assembler order. Under it stand the mnemonics, each with its word when all operands are zero.

    =m@4             written. `~` means read and written, and no mark means read
    m mm a aa aaaa   an $m register or pair; an $a register, pair or quad. The number takes four bits
    aB aBL aBU       an $a register spread over all lanes: its F32, its low F16, its high F16
    u12 s16          an unsigned or signed immediate of that many bits
    target21         a byte address to branch to
    vertex16         a count of words from the start of memory
    @20              the field starts at bit 20
    @16:4+0:4        a split field, low part first: four bits at bit 16, then four at bit 0
    u32@0:12         a field that is narrower than its operand holds the top bits; the rest must be zero
    ~m@12 +=         a suffix, which the text must have but which takes no bits
"""

DOCUMENTED = """
main both: =m@4, m@20
    abs=42007000  bitrev8=42000000  clz=42002000  cms=42001000  popc=42003000  sort8=42004000  swap8=42005000
main both: =m@16, m@20, u16@0
    add=20000000  cmpeq=26000000  cmpult=2a000000  max=2e000000  min=31000000
main both: =m@16, m@20, s16@0
    add=22000000  cmpeq=28000000  cmpslt=29000000  max=30000000  min=33000000  mul=36000000
main both: =m@4, m@20, m@12
    add=44000001  and=44000003  andc=44000100  cmpeq=44000102  cmpne=44000103  cmpslt=44000200  cmpult=44000201
    max=44000202  min=44000203  mul=44000300  or=44000301  roll16=44000302  roll8l=44000303  roll8r=44000400
    shl=44000401  shr=44000402  shrs=44000403  shuf8x8hi=44000500  shuf8x8lo=44000501  sort4x16hi=44000502
    sort4x16lo=44000503  sort8x8hi=44000600  sort8x8lo=44000601  xnor=44000700  xor=44000701
main both: =m@16, m@20, u12@0
    and=42008000  andc=4200b000  or=42009000  shl=4200a000  shr=4200d000  shrs=4200e000
main both: m@20
    br=43000000
main both: target21@0:19
    bri=40800000
main both: m@20, target21@0:19
    brneg=10000000  brnz=11000000  brpos=12000000  brz=13000000
main both: ~m@20, target21@0:19
    brnzdec=13080000
main both: =m@20, target21@0:19; ignores bit 19
    call=18000000
main both: =m@16, u8@0
    get=41000000
main both: =m@16, m@20, m@12, u12@0
    ld32=01000000  lds16=04000000  lds8=05000000  ldz16=06000000  ldz8=07000000
main both: =m@4, m@20, m@12, m@16
    ld32=4d000000  lds16=4d000100  lds8=4d000101  ldz16=4d000104  ldz8=4d000105
main both: =m@16, m@20, ~m@12 +=, s8@0
    ld32step=1c000100  lds16step=1c000400  lds8step=1c000500  ldz16step=1c000600  ldz8step=1c000700
main both: =m@4, m@20, ~m@12 +=, m@16
    ld32step=47000100  lds16step=47000400  lds8step=47000500  ldz16step=47000600  ldz8step=47000700
main both: =m@12, m@20, m@16
    movz=47000a00
main both: =m@16, m@20, u32@0:12
    or=4200c000
main both: u8@0, m@20
    put=43008000
main both: =m@20, u20@0
    setzi=19000000
main both: m@16, m@20, m@12, u12@0
    st32=4f000000
main both: m@16, m@20, ~m@12 +=, s8@0
    st32step=4e000000
main both: m@16, m@20, m@12
    stm32=4c000000
main both: m@16, ~m@12, m@20
    stm32step=47000900
main both: =m@16, u16@0, m@20
    sub=37000000
main both: =m@16, s16@0, m@20
    sub=39000000
main both: =m@4, m@12, m@20
    sub=44000602
main both: u4@0
    trap=41801000
main supervisor: u8@0
    ld128putcs=4100d000  ld64putcs=4100c000
main supervisor alone: m@20, m@12, vertex16@0:12+16:4
    run=14000000
main supervisor alone: m@20, m@12, u16@0:12+16:4
    runall=15000000
main worker: =m@16, a@4
    atom=5d000000
main worker alone: m@20
    exitneg=43001000  exitnz=43002000  exitpos=43003000  exitz=43004000
main worker: =aaaa@16, m@20, m@12, u12@0
    ld128=0b000000
main worker: =aaaa@4, m@20, m@12, m@16
    ld128=4d000805
main worker: =aaaa@16, m@20, ~m@12 +=, s8@0
    ld128step=1e000a00
main worker: =aaaa@4, m@20, ~m@12 +=, m@16
    ld128step=47000203
main worker: =aa@16, =aa@4, ~mm@12 +=, m@20, u4@0
    ld2x64pace=46000000
main worker: =aaaa@17:3, aa@4, ~mm@12 +=, m@20, u6@0:4+8:2
    ld2xst64pace=56000800
main worker: =a@16, m@20, m@12, u12@0
    ld32=08000000  ldb16=0e000000  ldb8=02000000
main worker: =a@4, m@20, m@12, m@16
    ld32=4d000800  ldb16=4d000904  ldb8=4d00000c
main worker: =a@16, m@20, ~m@12 +=, s8@0
    ld32step=1e000100  ldb16step=1e000600  ldb8step=1e000700
main worker: =a@4, m@20, ~m@12 +=, m@16
    ld32step=47000101  ldb16step=47000601  ldb8step=47000701
main worker: =aa@16, m@20, m@12, u12@0
    ld64=09000000
main worker: =aa@4, m@20, m@12, m@16
    ld64=4d000801
main worker: =aaaa@4, ~m@12 ++, m@20, m@16
    ld64a32=47000703
main worker: =aa@16, =a@4, ~mm@12 +=, m@20, u4@0
    ld64a32pace=46000300  ld64b16pace=46000200
main worker: =aa@16, m@20, ~m@12 +=, s8@0
    ld64step=1e000200
main worker: =aa@4, m@20, ~m@12 +=, m@16
    ld64step=47000201
main worker: =aa@4, m@20, ~m@16 ++, ~m@12 >>
    ldb16b16=45000900
main worker: =a@4, ~m@12 ++, m@20, ~m@16 @
    ldd16a32=45000a00  ldd16b16=45000c00  ldd16v2a32=45000800
main worker: =aa@4, ~m@12 ++, m@20, ~m@16 @
    ldd16a64=45000b00
main worker: =aa@16, aa@4, ~mm@12 +=, m@20, u4@0
    ldst64pace=56000100
main worker: u12@8, u8@0
    rpt=40000000
main worker: m@20, u8@0
    rpt=4300a000
main worker: a@4, m@20, m@12, m@16
    st32=54000000
main worker: a@4, m@20, m@12, u12@0:4+16:4+8:4
    st32=5e000000
main worker: a@4, m@20, ~m@12 +=, m@16
    st32step=55000000
main worker: a@4, m@20, ~m@12 +=, s8@16:4+0:4
    st32step=5c000000
main worker: aa@4, m@20, m@12, m@16
    st64=54000100
main worker: aa@4, m@20, m@12, u12@0:4+16:4+8:4
    st64=5f000000
main worker: aa@4, ~mm@12 +=, m@20, u8@16:4+0:4
    st64pace=5c000200
main worker: aa@4, m@20, ~m@12 +=, m@16
    st64step=55000100
main worker: aa@4, m@20, ~m@12 +=, s8@16:4+0:4
    st64step=5c000100
main worker: =mm@4, m@20, m@12, m@16
    tapack=4d000001
aux worker: =aa@4, aa@20, aa@12
    and64=58000602  andc64=58000603  f16v4absadd=5800030e  f16v4add=58000002  f16v4cmpeq=5800000e
    f16v4cmpge=58000102  f16v4cmpgt=58000106  f16v4cmple=5800010a  f16v4cmplt=5800010e  f16v4cmpne=58000202
    f16v4max=58000206  f16v4min=5800020e  f16v4mix=5800000a  f16v4mul=58000302  f16v4sub=58000306
    f32v2absadd=5800030f  f32v2add=58000003  f32v2clamp=5800040f  f32v2cmpeq=5800000f  f32v2cmpge=58000103
    f32v2cmpgt=58000107  f32v2cmple=5800010b  f32v2cmplt=5800010f  f32v2cmpne=58000203  f32v2max=58000207
    f32v2min=5800020f  f32v2mul=58000303  f32v2sub=58000307  or64=58000e01  roll32=58000607  sort4x32hi=5800060b
    sort4x32lo=5800060f
aux worker: =a@16, a@20, u12@0
    and=52008000  andc=5200b000  f16v2gina=59005000  or=52009000
aux worker: =a@16, a@20, u32@0:12
    and=5200c000  andc=5200f000  or=5200d000
aux worker: =a@4, a@20, a@12
    and=58000600  andc=58000601  f16v2absadd=5800030d  f16v2add=58000001  f16v2clamp=5800040d  f16v2cmpeq=5800000d
    f16v2cmpge=58000101  f16v2cmpgt=58000105  f16v2cmple=58000109  f16v2cmplt=5800010d  f16v2cmpne=58000201
    f16v2max=58000205  f16v2min=5800020d  f16v2mul=58000301  f16v2sub=58000305  f32absadd=58000008
    f32absmax=58000208  f32add=58000000  f32cmpeq=5800000c  f32cmpge=58000100  f32cmpgt=58000104  f32cmple=58000108
    f32cmplt=5800010c  f32cmpne=58000200  f32div=58000500  f32max=58000204  f32min=5800020c  f32mul=58000300
    f32sub=58000304  or=58000e00  roll16=58000604  roll8l=58000605  roll8r=58000606  shuf8x8hi=58000800
    shuf8x8lo=58000801  sort4x16hi=58000608  sort4x16lo=5800060c  sort8x8hi=58000802  sort8x8lo=58000803
aux worker: =a@4, a@20
    f16tof32=52000400  f16v2class=52002a00  f16v2exp2=52002200  f16v2exp=52003200  f16v2ln=52001200
    f16v2log2=52000200  f16v2maxc=52006a00  f16v2sigm=52005a00  f16v2sufromui=52004a00  f16v2sum=52004200
    f16v2tanh=52005200  f16v2tof8=52006d00  f32class=52002900  f32exp2=52002100  f32exp=52003100
    f32fromi32=52007000  f32fromui32=52000000  f32ln=52001100  f32log2=52000100  f32oorx=52000a00  f32oox=52000b00
    f32sigm=52005900  f32sqrt=52006100  f32sufromui=52004900  f32tanh=52005100  f32tof16=52003500  f32toi32=52004000
    f32toui32=52005000  f8v2tof16=52006c00  f8v4class=52002b00  not=52007800  sort8=52007b00  swap8=52007c00
aux worker: =a@4, a@12, a@20
    f16v2absmax=58000209
aux worker: =a@4, aBL@20, a@12
    f16v2add=58080001  f16v2cmpeq=5808000d  f16v2cmpge=58080101  f16v2cmpgt=58080105  f16v2cmple=58080109
    f16v2cmplt=5808010d  f16v2cmpne=58080201  f16v2mul=58080301  f16v2sub=58080305  sort4x16hi=58080608
aux worker: =a@4, aBU@20, a@12
    f16v2add=580c0001  f16v2cmpeq=580c000d  f16v2cmpge=580c0101  f16v2cmpgt=580c0105  f16v2cmple=580c0109
    f16v2cmplt=580c010d  f16v2cmpne=580c0201  f16v2mul=580c0301  f16v2sub=580c0305  sort4x16lo=580c060c
aux worker: a@20, a@12
    f16v2cmac=5a000300  f32mac=5a000180
aux worker: =a@4
    f16v2grand=50000200  urand32=50000000
aux worker: =aa@4, a@20
    f16v2tof32=52001400  f8v4tof16=52006800
aux worker: aa@20
    f16v4absacc=59008400  f16v4acc=59008000
aux worker: =aa@4, aa@12, aa@20
    f16v4absmax=5800020a  f32v2absmax=5800020b  f32v2axpy=5800000b
aux worker: =aa@4, aBL@20, aa@12
    f16v4add=58080002  f16v4cmpeq=5808000e  f16v4cmpge=58080102  f16v4cmpgt=58080106  f16v4cmple=5808010a
    f16v4cmplt=5808010e  f16v4cmpne=58080202  f16v4mul=58080302  f16v4sub=58080306
aux worker: =aa@4, aBU@20, aa@12
    f16v4add=580c0002  f16v4cmpeq=580c000e  f16v4cmpge=580c0102  f16v4cmpgt=580c0106  f16v4cmple=580c010a
    f16v4cmplt=580c010e  f16v4cmpne=580c0202  f16v4mul=580c0302  f16v4sub=580c0306
aux worker: =aa@4, aa@20, a@12
    f16v4clamp=5800040e  f16v4rmask=5800050a  f32v2rmask=5800050b
aux worker: =a@4, aa@20
    f16v4class=52002e00  f16v4maxc=52006e00  f32v2class=52002f00  f32v2tof16=52006700
aux worker: aa@20, aa@12
    f16v4cmac=5a000200  f32v2mac=5a000080
aux worker: =aa@4
    f16v4gacc=50000400  f32v2grand=50000300  urand64=50000100
aux worker: =a@16, aa@12, a@20, u6@0
    f16v4hihoamp=5b000100  f16v4hihoslic=5b000000
aux worker: =aa@16, aa@12, aa@20, u6@0
    f16v4hihov4amp=5b000740  f16v4hihov4slic=5b000640  f16v4istacc=5b000800  f16v4sisoamp=5b000700
    f16v4sisoslic=5b000600  f8v8hihov4amp=5b000940  f8v8hihov4slic=5b000a40
aux worker: =a@16, aa@12, aa@20, u6@0
    f16v4sihoamp=5b000500  f16v4sihoslic=5b000400
aux worker: =aa@16, u8@0
    f16v4stacc=51000900
aux worker: =aa@4, aa@20
    f16v4sufromui=52004e00  f16v4sum=52004600  f32v2sufromui=52004b00  not64=52007900
aux worker: aaaa@20
    f16v8absacc=59008500  f16v8acc=59008100  f16v8sqacc=59008900  f32v4absacc=59008600  f32v4acc=59008200
    f32v4sqacc=59008a00
aux worker: =aa@4, aaaa@20
    f16v8tof8=52006600  f32v4tof16=52006500
aux worker: =a@4, a@20, aa@12
    f32clamp=5800040c
aux worker: =a@16, a@20, u4@0
    f32int=51000000
aux worker: =aa@16, a@12, aa@20, u6@0
    f32sisoamp=5b000f00  f32sisoslic=5b000e00  f32sisov2amp=5b000f40  f32sisov2slic=5b000e40
aux worker: =aa@4, aB@20, aa@12
    f32v2add=58080003  f32v2cmpeq=5808000f  f32v2cmpge=58080103  f32v2cmpgt=58080107  f32v2cmple=5808010b
    f32v2cmplt=5808010f  f32v2cmpne=58080203  f32v2mul=58080303  f32v2sub=58080307
aux worker: aa@20, aa@12, u8@0
    f32v2aop=5a000c00
aux worker: =aa@16, aa@20, u12@0
    f32v2gina=59004000
aux worker: =a@20, u20@0
    setzi=1a000000
aux worker: =a@16, u8@0
    uget=51000800
aux worker: u8@0, a@20
    uput=51008000
"""

EXCHANGE = """
main supervisor alone: u4@0
    sync=41800000
main supervisor alone: u8@0
    sans=40c00000
main supervisor alone: u19@0
    delay=40a00000
main supervisor alone: u7@19, u1@18, u18@0
    delaypic=60000000
main supervisor alone: u12@14, u1@13, u13@0
    delayxpic=64000000
main supervisor alone: u6@21, u18@3, u3@0
    send=78000000
main supervisor alone: u12@21:6+14:6, u11@3, u3@0
    sendoff=70000000
main supervisor alone: u6@21, u2@18, u18@0
    sendpic=70100000
main supervisor alone: u6@21, u18@3, u3@0, u0@0
    sendpicp=f0000000
"""
"""The place of the last operand of `sendpicp` is not known, so it must be 0. A word of data follows a `sendpicp`."""
