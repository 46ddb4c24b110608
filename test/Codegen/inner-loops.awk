# Reports each block of assembly that branches to itself after `fmas` multiply-adds, or `op`s.
BEGIN { if (!op) op = "fmla|fmad|vfmadd" }
/^m_kernel/ { kernel = $1 }
/^\.LBB/ { label = substr($1, 1, length($1) - 1); count = 0; stack = 0 }
$1 ~ "^(" op ")" || ($1 == "{vex}" && $2 == op) { ++count }
/\[sp|%rsp/ { ++stack }
$NF == label && count == fmas { print kernel, "full tile,", stack, "stack accesses" }
