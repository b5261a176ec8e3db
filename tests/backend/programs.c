/* Ordinary C. `compute` leaves its results in `results`, on the host and on the DSP alike. */
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
void *memset(void *, int, __SIZE_TYPE__);
void *memcpy(void *, const void *, __SIZE_TYPE__);
void *memmove(void *, const void *, __SIZE_TYPE__);
#define NOINLINE __attribute__((noinline))

u32 results[64];
volatile int seed = 12345, twenty = 20;

struct point { short x; signed char tag; float weight; int id; };
struct __attribute__((packed)) record { u8 kind; u32 value; u16 extra; };
struct node { const struct node *next; const char *name; int value; };
struct pair { int first, second; };

static const struct node third = {0, "third", 3}, second = {&third, "second", 20};
const struct node *list = &second;
struct record records[3] = {{1, 0xdeadbeef, 7}, {2, 5, 65535}, {3, 1u << 31, 0}};
struct point points[4] = {{-3, -1, 0.5f, 1}, {300, 2, -1.25f, 2}, {-32768, -128, 1e9f, 3}};

static u32 next(void) { return seed = seed * 1103515245u + 12345; }

NOINLINE int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

NOINLINE void sort(int *values, int low, int high) {
  if (low >= high) return;
  int pivot = values[high], split = low;
  for (int i = low; i <= high; i++)
    if (values[i] <= pivot) {
      int moved = values[i];
      values[i] = values[split];
      values[split++] = moved;
    }
  sort(values, low, split - 2);
  sort(values, split, high);
}

NOINLINE int classify(int code, int x) {
  switch (code) {
  case 0: return x / 7;
  case 1: x %= -5; /* fall through */
  case 2: return x >> 3;
  case 5: return (u32)x / 3;
  case 9: return (signed char)x * (short)(x >> 4);
  case 11: return (u8)x + (u16)x;
  default: return x < 0 ? -x : x;
  }
}

NOINLINE int days(int month) {
  switch (month) {
  case 2: return 28;
  case 4: case 6: case 9: case 11: return 30;
  case 1: case 3: case 5: case 7: case 8: case 10: case 12: return 31;
  default: return -1;
  }
}

NOINLINE u32 crc(const u8 *bytes, int size) {
  u32 sum = ~0u;
  while (size--) {
    sum ^= *bytes++;
    for (int bit = 0; bit < 8; bit++) sum = sum >> 1 ^ (sum & 1 ? 0xedb88320 : 0);
  }
  return ~sum;
}

NOINLINE int many(int a, int b, int c, int d, int e, int f, int g, int h, int i, int j, int k,
                  int l, int m, int n, int o, int p, signed char q, short r, int s) {
  return a - b + c * d - e + f * g - h + i * j - k + l * m - n + o * p + q * r - s;
}

NOINLINE struct point moved(struct point p, int by) { p.x += by; p.weight *= by; return p; }
NOINLINE void swap(struct pair *a, struct pair *b) { struct pair t = *a; *a = *b; *b = t; }
NOINLINE u32 triangle(u32 n) { u32 sum = 0; for (u32 i = 0; i < n; i++) sum += i; return sum; }
NOINLINE u32 high_half(u32 a, u32 b) { return (unsigned long long)a * b >> 32; }
NOINLINE int fixed_point(int a, int b) { return ((long long)a * b + (1 << 14)) >> 15; }

NOINLINE u32 bits(u32 x) {
  return __builtin_popcount(x) + 64 * __builtin_clz(x | 1) + 4096 * __builtin_ctz(x | 1 << 30) +
         (__builtin_bswap32(x) ^ (x << 5 | x >> 27));
}

NOINLINE int tangle(int n) {
  int total = 0;
  if (n & 1) goto odd;
even:
  total += n * 3;
  if (--n < 0) return total;
odd:
  total ^= n << 2;
  if (--n >= 0) goto even;
  return -total;
}

NOINLINE float floats(float x, float y) {
  float best = x > y ? x : y;
  if (!(x <= y) || x != y) best += __builtin_fabsf(y) / 3;
  return (float)(int)(best * 10) - (float)(u32)(x * x) + -y;
}

void compute(void) {
  u32 *out = results;
  memset(results, 0, sizeof results);
  int values[50];
  for (int i = 0; i < 50; i++) values[i] = next();
  sort(values, 0, 49);
  *out++ = crc((const u8 *)values, sizeof values);
  *out++ = fibonacci(twenty - 5);
  for (int code = 0; code < 13; code++) *out++ = classify(code, next()) + days(code);
  for (const struct node *node = list; node; node = node->next)
    *out++ = node->value + crc((const u8 *)node->name, 5);
  for (int i = 0; i < 3; i++) {
    records[i].value += records[i].extra * twenty;
    struct point p = moved(points[i], twenty);
    *out++ = records[i].value + records[i].kind;
    *out++ = p.x + p.tag + points[i].x + (p.weight < 0) + p.id;
  }
  u8 buffer[100];
  memset(buffer, twenty, sizeof buffer);
  memset(buffer + 3, 0xab, twenty + 1);
  memcpy(buffer + 40, values, twenty + 3);
  memcpy(buffer + 71, values + 9, twenty);
  memmove(buffer + 2, buffer, 3 * twenty);
  memmove(buffer + 50, buffer + 55, 2 * twenty);
  *out++ = crc(buffer, sizeof buffer);
  int t = twenty;
  *out++ = many(t, 2, 3, t, 5, 6, 7, 8, t, 10, 11, 12, 13, 14, 15, t, -t, -300 * t, 19);
  struct pair a = {t, 1}, b = {2, -t};
  swap(&a, &b);
  *out++ = a.first * 1000 + a.second * 100 + b.first;
  *out++ = triangle(t * 10000);
  *out++ = high_half(values[3], values[40]);
  *out++ = fixed_point(values[1], values[45]);
  *out++ = bits(next());
  *out++ = tangle(t) + tangle(t + 1);
  *out++ = (int)(floats(t * 0.37f, -2.5f) * 1000);
  int grid[6][7];
  for (int i = 0; i < 6; i++)
    for (int j = 0; j < 7; j++) grid[i][j] = i && j ? grid[i - 1][j] * t + grid[i][j - 1] : i + j;
  *out++ = grid[5][6];
}
