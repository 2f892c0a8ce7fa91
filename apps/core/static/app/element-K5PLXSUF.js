import{a}from"./chunk-KUUNQ24W.js";import"./chunk-J2BV4VOZ.js";import"./chunk-6LJ53U5U.js";import"./chunk-Q5JTD47B.js";export{a as MapElement};
