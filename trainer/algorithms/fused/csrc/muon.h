// Muon's orthogonalisation: five Newton-Schulz steps X = X (a + b G + c G G), with G = X' X, on a tall X.

// Operands from a (rows, width) matrix. In bfloat16, row k is paired with row k + rows / 2.
static const Operand* AsOperands(const float* from, Index rows, Index width, Operand* room) {
#if BFLOAT16
  const Index half = rows * width / 2;
  for (Index k = 0; k < half; k += kLanes) Store(room + k, Pair(Load(from + k), Load(from + half + k)));
  return room;
#else
  return from;
#endif
}

// In place. Returns 1 if memory ran out.
static int Orthogonalize(const Matrix& matrix) {
  const bool wide = matrix.rows < matrix.columns;
  const Index rows = wide ? matrix.columns : matrix.rows, columns = wide ? matrix.rows : matrix.columns;
  const Index row_step = wide ? 1 : matrix.columns, column_step = wide ? matrix.columns : 1;
  const Index n = RoundUp(rows, 2), m = RoundUp(columns, 2 * kLanes), pair = 1 + BFLOAT16;  // padded with zeros
  float* x = (float*)Scratch(4 * (3 * n * m + 3 * m * m));
  if (!x) return 1;
  float *next = x + n * m, *const gram = next + n * m, *const factor = gram + m * m;
  Operand *const tall = (Operand*)(factor + m * m), *const square = tall + n * m;

  std::fill_n(x, n * m, 0.f);
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < columns; ++j) x[i * m + j] = matrix.values[i * row_step + j * column_step];
  }
  Lanes squares{};
  for (Index k = 0; k < n * m; k += kLanes) squares += Load(x + k) * Load(x + k);
  const float scale = 1 / std::max(std::sqrt(Sum(squares)), 1e-7f);
  for (Index k = 0; k < n * m; ++k) x[k] *= scale;

  for (int step = 0; step < 5; ++step, std::swap(x, next)) {
    const Operand* a = AsOperands(x, n, m, tall);
    Multiply({a, 1, m, a, m, kPanel, gram, m, kPanel, m, m, n / pair, nullptr, kSet});
    const Operand* g = AsOperands(gram, m, m, square);
    Multiply({g, 1, m, g, m, kPanel, factor, m, kPanel, m, m, m / pair, nullptr, kSet});
    for (Index k = 0; k < m * m; ++k) factor[k] = 2.0315f * factor[k] - 4.775f * gram[k];
    for (Index k = 0; k < m; ++k) factor[k * m + k] += 3.4445f;
    for (Index i = 0; BFLOAT16 && i < n; ++i) AsOperands(x + i * m, 2, m / 2, tall + i * m / 2);  // pairs of columns
    const Operand* f = AsOperands(factor, m, m, square);
    Multiply({a, m / pair, 1, f, m, kPanel, next, m, kPanel, n, m, m / pair, nullptr, kSet});
  }
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < columns; ++j) matrix.values[i * row_step + j * column_step] = x[i * m + j];
  }
  return 0;
}
