# Reports each block of assembly that branches to itself after `fmas` multiply-adds.
/^m_kernel/ { kernel = $1 }
/^\.LBB/ { label = substr($1, 1, length($1) - 1); count = 0; stack = 0 }
$1 ~ /^(fmla|fmad|vfmadd)/ { ++count }
/\[sp|%rsp/ { ++stack }
$NF == label && count == fmas { print kernel, "full tile,", stack, "stack accesses" }
