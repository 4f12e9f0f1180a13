(component
  (core module $inner
    (func (export "mix") (param $n i32) (result i32) (local $a i32) (local $b i32) (local $c i32)
      (local.set $a (i32.add (local.get $n) (i32.const 3)))
      (local.set $b (i32.mul (local.get $n) (i32.const 5)))
      (local.set $c (i32.xor (local.get $a) (local.get $b)))
      (select (local.get $c) (local.get $n) (i32.lt_u (local.get $c) (i32.const 9)))))
  (core instance $running (instantiate $inner))
  (func (export "mix") (param "n" u32) (result u32) (canon lift (core func $running "mix"))))
