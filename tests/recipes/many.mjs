// Prints a C program with 50,000 data objects, for timing: each is a message that one test in the code reports.
const WORDS = "bad missing empty unknown header index length field name value table record in of for after".split(" ");
const getWord = (index) => WORDS[index % WORDS.length];

console.log('__attribute__((import_module("env"), import_name("report"))) void report(const char *, int);');
for (let index = 0; index < 5000; index++) {
  const tests = Array.from({ length: 10 }, (_, test) => {
    const id = 10 * index + test;
    const text = `${getWord(id)} ${getWord(id >> 4)} ${getWord(id >> 8)} ${id}`;
    return `if (p[${test}] > n) { report("${text}", p[n] * ${test + 3} + p[n + 1]); n += p[${test + 7}]; }`;
  });
  console.log(`int f${index}(int *p, int n) { ${tests.join(" ")} return n; }`);
}
console.log(`void *functions[] = { ${Array.from({ length: 5000 }, (_, index) => `f${index}`).join(", ")} };`);
console.log('__attribute__((export_name("pick"))) void *pick(int index) { return functions[index]; }');
