import{a}from"./chunk-BVJKZHLU.js";import"./chunk-BHWLHFNK.js";import"./chunk-IUEISO44.js";export{a as Chart};
