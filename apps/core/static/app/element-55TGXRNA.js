import{a}from"./chunk-VJD3ZFPZ.js";import"./chunk-IUEISO44.js";export{a as MapElement};
