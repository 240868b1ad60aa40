/* Walks a native stack by the call-frame information in .eh_frame. The unwinders of libgcc and
   libunwind take locks that the interrupted code may hold, and trust what they read. */

enum { MOST_FRAMES = 192, SCANNED_WORDS = 6000 };
struct native_frame { uintptr_t pc, function; };

#ifdef __x86_64__
enum { SP = 7, RETURN = 16, REGISTERS, SAME = 0, UNDEFINED = -1, AT_CFA = -2 }; /* DWARF's numbers */

struct rule { /* how to find the caller's registers at one address */
  uintptr_t pc, function;
  int32_t cfa_offset, cfa_added, offset[REGISTERS];
  int8_t cfa_register, cfa_in_memory, base[REGISTERS]; /* a base is a register plus 1, or one of the above */
};
static struct rule rules[1 << 12];

static int64_t leb128(const uint8_t **at, bool is_signed) {
  uint64_t value = 0;
  int shift = 0;
  do value |= (uint64_t)(**at & 127) << (shift & 63), shift += 7; while (*(*at)++ & 128);
  return is_signed && shift < 64 && (*at)[-1] & 64 ? value | -1ULL << shift : value;
}
#define UNSIGNED leb128(&at, false)
#define SIGNED leb128(&at, true)
#define NEXT_VALUE(type) ({ type value; memcpy(&value, at, sizeof value); at += sizeof value; value; })

/* Of expressions, only a register plus an offset is followed, as in a realigned or a signal's frame. */
static bool follow_instructions(struct rule *rule, const struct rule *initial, const uint8_t *at, const uint8_t *end, int64_t factor) {
  static struct rule remembered[8];
  unsigned depth = 0;
  for (uintptr_t pc = rule->function; at < end && pc <= rule->pc;) {
    uint64_t code = *at++, target = REGISTERS;
    int64_t base = AT_CFA, offset = 0;
    switch (code >= 0x40 ? code & 0xC0 : code) {
    case 0x00: break;
    case 0x40: pc += code & 63; break;
    case 0x02: pc += *at++; break;
    case 0x03: pc += NEXT_VALUE(uint16_t); break;
    case 0x04: pc += NEXT_VALUE(uint32_t); break;
    case 0x80: target = code & 63, offset = UNSIGNED * factor; break;
    case 0x05: case 0x11: target = UNSIGNED, offset = leb128(&at, code == 0x11) * factor; break;
    case 0xC0: case 0x06:
      target = code == 0x06 ? UNSIGNED : code & 63;
      if (target < REGISTERS) base = initial->base[target], offset = initial->offset[target];
      break;
    case 0x07: case 0x08: target = UNSIGNED, base = code == 0x07 ? UNDEFINED : SAME; break;
    case 0x09: UNSIGNED, UNSIGNED; break;
    case 0x0A: remembered[depth++ % 8] = *rule; break;
    case 0x0B: if (!depth) return false; *rule = remembered[--depth % 8]; break;
    case 0x0C: case 0x0D: rule->cfa_register = UNSIGNED, rule->cfa_in_memory = rule->cfa_added = 0;
      if (code == 0x0C) rule->cfa_offset = UNSIGNED;
      break;
    case 0x0E: rule->cfa_offset = UNSIGNED; break;
    case 0x13: rule->cfa_offset = SIGNED * factor; break;
    case 0x2E: UNSIGNED; break;
    case 0x0F: case 0x10: case 0x16: {
      target = code == 0x0F ? REGISTERS : UNSIGNED;
      uint64_t length = UNSIGNED, from = *at - 0x70;
      const uint8_t *last = at++ + length;
      offset = SIGNED, base = code == 0x10 && from < REGISTERS && at == last ? from + 1 : SAME;
      if (code == 0x0F) {
        rule->cfa_offset = offset, at += rule->cfa_in_memory = at < last && *at == 0x06;
        rule->cfa_added = at < last && *at == 0x23 ? (at++, UNSIGNED) : 0;
        rule->cfa_register = at == last && from < REGISTERS ? from : UNDEFINED;
      }
      at = last;
      break;
    }
    default: return false;
    }
    if (target < REGISTERS) rule->base[target] = base, rule->offset[target] = offset;
  }
  return rule->cfa_register >= 0 && rule->cfa_register < REGISTERS;
}

static bool read_rule(struct rule *rule, const struct object *object) {
  const int32_t *index = object ? object->index : NULL;
  if (!is_readable(index, 12) || index[0] != 0x3B031B01) return false; /* the form that linkers write */
  const struct { int32_t function, entry; } *table = (void *)(index + 3);
  int low = 0, high = index[2];
  while (low < high) {
    int middle = (low + high) / 2;
    if ((uintptr_t)index + table[middle].function <= rule->pc) low = middle + 1; else high = middle;
  }
  if (!low--) return false;
  const int32_t *entry = (void *)index + table[low].entry, *common = (void *)(entry + 1) - entry[1];
  uintptr_t function = (uintptr_t)index + table[low].function;
  if ((uintptr_t)(entry + 2) + entry[2] != function || rule->pc - function >= (uint32_t)entry[3]) return false;
  rule->function = function;
  const char *extras = (char *)common + 9;
  const uint8_t *at = (void *)extras + strlen(extras) + 1;
  int64_t step = UNSIGNED, factor = SIGNED, skipped = (UNSIGNED, *extras == 'z' ? UNSIGNED : 0);
  if (step != 1 || !follow_instructions(rule, rule, at + skipped, (void *)(common + 1) + common[0], factor)) return false;
  struct rule initial = *rule;
  at = (void *)(entry + 4), skipped = *extras == 'z' ? UNSIGNED : 0;
  return follow_instructions(rule, &initial, at + skipped, (void *)(entry + 1) + entry[0], factor);
}

static const struct rule *rule_at(uintptr_t pc) {
  struct rule *rule = &rules[mix(0, pc) >> 52];
  if (rule->pc != pc) {
    *rule = (struct rule){pc};
    if (!read_rule(rule, object_at(pc))) rule->cfa_register = UNDEFINED;
  }
  return rule;
}

/* Add frames up to the stack's base or the function `last`, and say whether that was reached. */
static bool follow_frames(const uintptr_t *registers, uintptr_t last, struct native_frame *frames, int *count) {
  uintptr_t now[REGISTERS], caller[REGISTERS];
  for (memcpy(now, registers, sizeof now); *count < MOST_FRAMES; memcpy(now, caller, sizeof now)) {
    const struct rule *rule = rule_at(now[RETURN] - (*count > 0)); /* a call, and not what follows it */
    if (*count && !object_at(rule->pc)) return false;
    frames[(*count)++] = (struct native_frame){rule->pc, rule->function};
    if ((last && rule->function == last) || rule->base[RETURN] == UNDEFINED) return true;
    if (rule->cfa_register == UNDEFINED) return false;
    uintptr_t cfa = now[rule->cfa_register] + rule->cfa_offset;
    cfa = rule->cfa_in_memory ? word_at(cfa) + rule->cfa_added : cfa;
    for (int i = 0; i < REGISTERS; i++) {
      int base = rule->base[i];
      caller[i] = base == SAME || base == UNDEFINED ? now[i] : word_at((base == AT_CFA ? cfa : now[base - 1]) + rule->offset[i]);
    }
    if ((caller[SP] = cfa) == now[SP]) return false;
  }
  return true;
}

static bool follows_call(uintptr_t address) {
  const uint8_t *code = (void *)address;
  if (!object_at(address - 7) || !object_at(address) || !is_readable(code - 7, 7)) return false;
  for (int length = 2; length <= 7; length++)
    if (code[-length] == 0xFF && (code[1 - length] & 0x38) == 0x10) return true;
  return code[-5] == 0xE8;
}

/* Code with no such information, as in BLAS kernels or from a JIT, hides its caller. That is then
   the first return address on the stack from which the walk reaches its end. */
static int unwind(const ucontext_t *context, uintptr_t last, struct native_frame *frames) {
  static const int order[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
                              REG_R9, REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
  uintptr_t registers[REGISTERS];
  for (int i = 0; i < REGISTERS; i++) registers[i] = context->uc_mcontext.gregs[order[i]];
  int count = 0, tries = 16;
  if (follow_frames(registers, last, frames, &count)) return count;
  int known = count;
  for (uintptr_t at = registers[SP] & -8, end = at + 8 * SCANNED_WORDS; at < end && tries && is_mapped(at); at += 8) {
    registers[RETURN] = *(uintptr_t *)at, registers[SP] = at + 8;
    if (registers[RETURN] - PAGE >= 1ULL << 47 || !follows_call(registers[RETURN])) continue;
    bool is_known = false;
    for (int i = 1; i < known; i++) is_known |= frames[i].pc == registers[RETURN] - 1;
    if (!is_known && (tries--, count = known, follow_frames(registers, last, frames, &count))) return count;
  }
  return known;
}

static void forget_rules(void) { for (int i = 0; i < 1 << 12; i++) if (rules[i].pc) rules[i].pc = 0; }
#define STACK_POINTER(context) (uintptr_t)(context)->uc_mcontext.gregs[REG_RSP]
#define WHOLE_STACKS true

#else /* only the innermost frame */
#ifdef __aarch64__
#define PROGRAM_COUNTER(context) (context)->uc_mcontext.pc
#else
#define PROGRAM_COUNTER(context) 0
#endif
static int unwind(const ucontext_t *context, uintptr_t last, struct native_frame *frames) {
  return frames[0] = (struct native_frame){PROGRAM_COUNTER(context)}, 1;
}
static void forget_rules(void) {}
#define STACK_POINTER(context) 0
#define WHOLE_STACKS false
#endif
