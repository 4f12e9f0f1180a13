import { readFileSync } from "node:fs";
import { getPackageFileUrl, getErrorMessage, repeat } from "./support.mjs";

export async function load(path) {
  const gofmt = await import(getPackageFileUrl("@wasm-fmt/gofmt/gofmt_web.js"));
  gofmt.initSync(readFileSync(path));
  return gofmt;
}

function generateDeclaration(random) {
  const [name, field, other] = repeat(3, () => random.drawWord());
  return random.choose([
    `type ${name} struct{${field} int // ${other}\n${other}Long map[string][]*${name} \`json:"${field}"\`}`,
    `func(r *${name})${field}(a,b int,c ...any)(int,error){for i:=range c{if a<<2+b*i>${random.drawBelow(99)}{return i,nil}};return 0,nil}`,
    `const(${name}=iota;${field}=0X${random.drawBelow(999)}F\n${other}Long="${field}")`,
    `func ${name}(c chan<-int){select{case c<-1:go func(){defer ${field}()}()\ndefault:switch x:=${other}.(type){case int:_=x}}}`,
  ]);
}

export async function* runWorkload({ format }, random) {
  for (const size of [1, 4, 12, 40]) {
    const declarations = repeat(size, () => generateDeclaration(random));
    const source = `package main\nimport("os";"fmt")\n${declarations.join("\n")}\n`;
    yield [`${size} declarations`, format(source)];
    yield [`${size} and a syntax error`, await getErrorMessage(() => format(`${source}func (`))];
  }
}
