// A software model of Intel's AMX, for a CPU that has none. Loaded with LD_PRELOAD, it catches each
// tile instruction as an illegal one, decodes it and carries it out. So the real machine code runs.
// Whatever the hardware would refuse ends the process. It knows nothing of speed.
#define _GNU_SOURCE
#include <math.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define REQUIRE(condition) \
  if (!(condition)) fprintf(stderr, "AMX refuses: %s\n", #condition), abort()
#define PER_THREAD static __thread __attribute__((tls_model("initial-exec")))

typedef union { uint8_t bytes[64]; int8_t codes[64]; uint16_t halves[32]; int32_t whole[16]; float sums[16]; } Row;
PER_THREAD struct { uint8_t palette, reserved[15]; uint16_t width[16]; uint8_t height[16]; } shapes;
PER_THREAD Row tiles[8][16];
static int permitted;

int arch_prctl(int code, unsigned long feature) {
  permitted |= code == 0x1023 && feature == 18;
  return permitted ? 0 : -1;
}

static float widened(uint16_t half) {
  union { uint32_t bits; float value; } number = {half & 0x7F80 ? (uint32_t)half << 16 : 0};
  return number.value;
}

static void multiply(int c, int a, int b, int is_bf16) {
  REQUIRE(c != a && a != b && b != c);
  REQUIRE(shapes.height[c] && shapes.height[c] == shapes.height[a]);
  REQUIRE(shapes.width[a] == 4 * shapes.height[b] && shapes.width[b] == shapes.width[c]);
  for (int m = 0; m < shapes.height[c]; m++) {
    float chains[32] = {0};
    for (int k = 0; k < shapes.height[b]; k++) {
      Row *x = &tiles[a][m], *w = &tiles[b][k];
      if (is_bf16)
        for (int i = 0; i < 32; i++)
          chains[i] = fmaf(widened(x->halves[2 * k + i % 2]), widened(w->halves[i]), chains[i]);
      else
        for (int i = 0; i < 64; i++) tiles[c][m].whole[i / 4] += x->codes[4 * k + i % 4] * w->codes[i];
    }
    for (int n = 0; is_bf16 && n < 16; n++) tiles[c][m].sums[n] += chains[2 * n] + chains[2 * n + 1];
  }
}

static void configure(const void *table) {
  memcpy(&shapes, table, 64), memset(tiles, 0, sizeof tiles);
  REQUIRE(shapes.palette == 1 && !memcmp(shapes.reserved, (char[15]){0}, 15));
  for (int t = 0; t < 16; t++) {
    REQUIRE(shapes.width[t] <= 64 * (t < 8) && shapes.height[t] <= 16 * (t < 8));
    REQUIRE(!shapes.width[t] == !shapes.height[t]);
  }
}

static void carry_out(int signal, siginfo_t *info, void *context) {
  static const int names[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                              REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
  greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
  uint8_t *code = (uint8_t *)registers[REG_RIP], *next = code + 5, *address = 0;
  REQUIRE(permitted && code[0] == 0xC4 && (code[1] & 31) == 2);  // a VEX prefix of 3 bytes
  int prefix = code[2] & 3, third = ~code[2] >> 3 & 15;
  int mode = code[4] >> 6, first = code[4] >> 3 & 7, second = code[4] & 7;
  int64_t stride = 0;
  if (mode != 3) {
    int base = second;
    if (second == 4) {
      int index = (*next >> 3 & 7) | (~code[1] >> 3 & 8);
      stride = index == 4 ? 0 : registers[names[index]] << (*next >> 6);
      base = *next++ & 7;
    }
    REQUIRE(mode == 1 || (mode == 0 && base != 5));
    address = (uint8_t *)registers[names[base | (~code[1] >> 2 & 8)]];
    if (mode == 1) address += (int8_t)*next++;
  }
  int operation = code[3] << 4 | prefix;
  REQUIRE(operation == 0x490 || shapes.height[first]);
  switch (operation) {
    case 0x490: mode == 3 ? (void)memset(&shapes, 0, 64) : configure(address); break;
    case 0x493: memset(tiles[first], 0, sizeof tiles[first]); break;
    case 0x4B3:
      for (int r = 0; r < shapes.height[first]; r++) memcpy(&tiles[first][r], address + r * stride, shapes.width[first]);
      break;
    case 0x4B2:
      for (int r = 0; r < shapes.height[first]; r++) memcpy(address + r * stride, &tiles[first][r], shapes.width[first]);
      break;
    case 0x5C2: multiply(first, second, third, 1); break;
    case 0x5E3: multiply(first, second, third, 0); break;
    default: REQUIRE(!"an instruction that this model knows");
  }
  registers[REG_RIP] = (greg_t)next;
}

__attribute__((constructor)) static void install(void) {
  sigaction(SIGILL, &(struct sigaction){.sa_sigaction = carry_out, .sa_flags = SA_SIGINFO}, 0);
}
