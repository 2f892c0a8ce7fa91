import{a}from"./chunk-LUBRH7IJ.js";import"./chunk-IUEISO44.js";export{a as MapElement};
