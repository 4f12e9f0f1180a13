(module
  (@custom "sourceMappingURL" "\05a.map")
  (@custom "build_id" "\02\01\02")
  (memory 1)
  (tag $stop)
  (func (export "run") (param $n i32) (result i32) (local $a i32) (local $b i32)
    (local.set $a (i32.add (i32.load (local.get $n)) (i32.load offset=4 (local.get $n))))
    (block $caught
      (try_table (catch $stop $caught)
        (local.set $b (i32.mul (local.get $a) (i32.const 3)))
        (local.get $b)
        (@metadata.code.branch_hint "\00")
        if (throw $stop) end))
    (local.get $b)))
