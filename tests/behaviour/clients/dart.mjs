import { readFileSync } from "node:fs";
import { getErrorMessage, getPackageFileUrl, repeat } from "./support.mjs";

export async function load(path) {
  const dart = await import(getPackageFileUrl("@wasm-fmt/dart_fmt/dart_fmt.mjs"));
  const formatter = dart.initSync(new WebAssembly.Module(readFileSync(path)));
  return (source, lineWidth) => dart.formatWrapper(formatter, source, "a.dart", { line_width: lineWidth });
}

function generateDeclaration(random) {
  const [name, field, other] = repeat(3, () => random.drawWord());
  const numbers = repeat(random.drawBetween(1, 30), () => random.drawBelow(9999));
  return random.choose([
    `class A${name}<T extends num> with ${other}{final T? ${field};A${name}({required this.${field}}):super();int get ${other}=>${numbers.join("+")};}`,
    `Future<void> ${name}(List<int> a)async{for(final x in[${numbers}]){if(x>a.length&&x.isOdd){await ${field}(x,${other}:'$x ${field}');}else{continue;}}}`,
    `/// ${other}\nvar ${name}=switch(${field}){(int a,_) when a>${numbers[0]}=>{'${other}':[...a.b]},_=>${other}..add(1)..sort((a,b)=>a-b)};`,
    `enum E${name}{${field}(1),${other}s(2);const E${name}(this.n);final int n;}`,
  ]);
}

export async function* runWorkload(format, random) {
  for (const size of [1, 4, 12, 40]) {
    const source = repeat(size, () => generateDeclaration(random)).join("\n");
    yield [`${size} declarations`, format(source, random.drawBetween(30, 100))];
  }
  yield ["syntax error", await getErrorMessage(() => format("void main( {", 80))];
}
