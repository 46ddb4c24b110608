#include "Coefficients.h"
#include "Functions.h"

using namespace mlir;
using namespace dlc;

/// Two polynomials cost less than one and an exponential.
Scalar dlc::erf(Scalar x) {
  bool single = x.type().isF32();
  // From here on, erf rounds to 1.
  double end = single ? 4 : 6;
  Scalar a = abs(x);
  Scalar near =
      fma(a, polynomial(a * a, single ? ArrayRef(kErfNear32) : kErfNear64), a);
  Scalar far = 1 - polynomial(select(a > end, end, a) - (1 + end) / 2,
                              single ? ArrayRef(kErfFar32) : kErfFar64);
  return copySign(select(a < 1, near, far), x);
}
