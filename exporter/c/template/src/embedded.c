/* Puts the weights file into the library. The assembler looks for it along the include path. */
#include "../model.h"

#define TEXT(name) #name
#define EXPANDED_TEXT(name) TEXT(name)
#define SYMBOL EXPANDED_TEXT(__USER_LABEL_PREFIX__) "model_weights"
#define CONTENTS ".globl " SYMBOL "\n.p2align 6\n" SYMBOL ":\n.incbin \"model.weights\"\n"
#define SIZE ".size " SYMBOL ", . - " SYMBOL "\n"

#if defined(__APPLE__)
__asm__(".const\n" CONTENTS ".text\n");
#elif defined(_WIN32)
__asm__(".section .rdata,\"dr\"\n" CONTENTS ".text\n");
#elif defined(__wasm__)
__asm__(".section .rodata." SYMBOL ",\"\",@\n" CONTENTS SIZE);
#else
__asm__(".pushsection .rodata\n.type " SYMBOL ", %object\n" CONTENTS SIZE ".popsection\n");
#endif
