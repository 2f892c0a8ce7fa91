import{a}from"./chunk-NV3UMPLO.js";import"./chunk-BHWLHFNK.js";import"./chunk-IUEISO44.js";export{a as Chart};
